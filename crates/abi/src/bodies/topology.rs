//! Virtual topologies (MPI 5.0, 8.5).

use weft_core::{Arrow, Cartesian, DistGraph, Edge, Graph, Shape, balance_dims};

use super::communicator::with_hints;
use crate::prelude::*;

pub fn test(_: &Call, comm: &Rc<Comm>) -> Result<Option<&'static Constant>> {
    Ok(comm.shape().map(|shape| match shape {
        Shape::Cartesian(_) => MPI_CART,
        Shape::Graph(_) => MPI_GRAPH,
        Shape::DistGraph(_) => MPI_DIST_GRAPH,
    }))
}

pub fn dims_create(_: &Call, nodes: i32, count: usize, dims: Ints) -> Result<()> {
    let mut lens = dims.to_vec(count)?;
    balance_dims(nodes, &mut lens)?;
    dims.write(lens)
}

fn read_grid(comm: &Comm, count: usize, dims: Ints, periods: Ints) -> Result<Cartesian> {
    comm.require_intra()?;
    Cartesian::new(&dims.to_vec(count)?, &periods.to_vec(count)?, comm.size())
}

pub fn cart_create(
    call: &Call,
    comm: &Rc<Comm>,
    count: usize,
    dims: Ints,
    periods: Ints,
    _reorder: bool,
) -> Result<Option<Rc<Comm>>> {
    call.engine()
        .block_on(comm.with_cartesian(read_grid(comm, count, dims, periods)?))
}

pub fn cart_map(
    _: &Call,
    comm: &Rc<Comm>,
    count: usize,
    dims: Ints,
    periods: Ints,
) -> Result<Option<u32>> {
    let size = read_grid(comm, count, dims, periods)?.size();
    Ok(Some(comm.rank()).filter(|&rank| rank < size))
}

pub fn cart_sub(call: &Call, comm: &Rc<Comm>, keep: Ints) -> Result<Option<Rc<Comm>>> {
    let keep = keep.to_vec(comm.cartesian()?.dimensions().len())?;
    call.engine().block_on(comm.cartesian_slice(&keep))
}

pub fn cartdim_get(_: &Call, comm: &Rc<Comm>) -> Result<usize> {
    Ok(comm.cartesian()?.dimensions().len())
}

fn require_room(room: Int, needed: usize) -> Result<()> {
    if room.get::<usize>()? < needed {
        return Err(error!(
            Arg,
            "{room} is less than the {needed} entries that are needed"
        ));
    }
    Ok(())
}

pub fn cart_get(
    _: &Call,
    comm: &Rc<Comm>,
    room: Int,
    dims: Ints,
    periods: Ints,
    coords: Ints,
) -> Result<()> {
    let grid = comm.cartesian()?;
    require_room(room, grid.dimensions().len())?;
    dims.write(grid.dimensions().iter().map(|dimension| dimension.len))?;
    periods.write(grid.dimensions().iter().map(|dimension| dimension.periodic))?;
    coords.write(grid.coordinates(comm.rank()))
}

pub fn cart_coords(_: &Call, comm: &Rc<Comm>, rank: Int, room: Int, coords: Ints) -> Result<()> {
    let grid = comm.cartesian()?;
    let rank = rank.rank_below(comm.size())?;
    require_room(room, grid.dimensions().len())?;
    coords.write(grid.coordinates(rank))
}

pub fn cart_rank(_: &Call, comm: &Rc<Comm>, coords: Ints) -> Result<u32> {
    let grid = comm.cartesian()?;
    let len = grid.dimensions().len();
    match coords.narrow(len)? {
        Some(coords) => grid.rank_at(coords),
        None => grid.rank_at(&coords.to_vec(len)?),
    }
}

pub fn cart_shift(
    call: &Call,
    comm: &Rc<Comm>,
    direction: i32,
    distance: i32,
) -> Result<(i32, i32)> {
    let ranks = comm.cartesian()?.shift(comm.rank(), direction, distance)?;
    Ok(ranks
        .map(|rank| rank.map_or(call.value(MPI_PROC_NULL), |rank| rank as i32))
        .into())
}

fn read_graph(comm: &Comm, nodes: Int, index: Ints, edges: Ints) -> Result<Graph> {
    comm.require_intra()?;
    if nodes.get::<u32>()? > comm.size() {
        return Err(error!(
            Arg,
            "{nodes} is more than the {} ranks of comm",
            comm.size()
        ));
    }
    let index = index.to_vec(nodes.get()?)?;
    Graph::new(&index, &edges.to_vec(Graph::count_edges(&index)?)?)
}

pub fn graph_create(
    call: &Call,
    comm: &Rc<Comm>,
    nodes: Int,
    index: Ints,
    edges: Ints,
    _reorder: bool,
) -> Result<Option<Rc<Comm>>> {
    call.engine()
        .block_on(comm.with_graph(read_graph(comm, nodes, index, edges)?))
}

pub fn graph_map(
    _: &Call,
    comm: &Rc<Comm>,
    nodes: Int,
    index: Ints,
    edges: Ints,
) -> Result<Option<u32>> {
    let size = read_graph(comm, nodes, index, edges)?.size();
    Ok(Some(comm.rank()).filter(|&rank| rank < size))
}

pub fn graphdims_get(_: &Call, comm: &Rc<Comm>) -> Result<(u32, usize)> {
    let graph = comm.graph()?;
    Ok((graph.size(), graph.edges().len()))
}

pub fn graph_get(
    _: &Call,
    comm: &Rc<Comm>,
    index_room: usize,
    edge_room: usize,
    index: Ints,
    edges: Ints,
) -> Result<()> {
    let graph = comm.graph()?;
    index.write(graph.index().iter().copied().take(index_room))?;
    edges.write(graph.edges().iter().copied().take(edge_room))
}

pub fn graph_neighbors_count(_: &Call, comm: &Rc<Comm>, rank: Int) -> Result<usize> {
    Ok(comm.graph()?.edges_of(rank.rank_below(comm.size())?).len())
}

pub fn graph_neighbors(
    _: &Call,
    comm: &Rc<Comm>,
    rank: Int,
    room: usize,
    neighbors: Ints,
) -> Result<()> {
    let edges = comm.graph()?.edges_of(rank.rank_below(comm.size())?);
    neighbors.write(edges.iter().copied().take(room))
}

fn read_edges(
    comm: &Comm,
    argument: &str,
    count: usize,
    ranks: Ints,
    weights: Ints,
) -> Result<Vec<Edge>> {
    let weights = (!weights.is_unweighted())
        .then(|| weights.to_vec(count))
        .transpose()?;
    Edge::list(
        comm.group(),
        argument,
        &ranks.to_vec(count)?,
        weights.as_deref(),
    )
}

#[expect(clippy::too_many_arguments, reason = "the procedure's own")]
pub fn dist_graph_create_adjacent(
    call: &Call,
    comm: &Rc<Comm>,
    indegree: usize,
    sources: Ints,
    source_weights: Ints,
    outdegree: usize,
    destinations: Ints,
    destination_weights: Ints,
    info: Option<&Info>,
    _reorder: bool,
) -> Result<RawHandle> {
    let graph = DistGraph {
        incoming: read_edges(comm, "sources", indegree, sources, source_weights)?,
        outgoing: read_edges(
            comm,
            "destinations",
            outdegree,
            destinations,
            destination_weights,
        )?,
        weighted: !(source_weights.is_unweighted() && destination_weights.is_unweighted()),
    };
    with_hints(
        call,
        call.engine().block_on(comm.with_dist_graph(graph))?,
        info,
    )
}

#[expect(clippy::too_many_arguments, reason = "the procedure's own")]
pub fn dist_graph_create(
    call: &Call,
    comm: &Rc<Comm>,
    count: usize,
    sources: Ints,
    degrees: Ints,
    destinations: Ints,
    weights: Ints,
    info: Option<&Info>,
    _reorder: bool,
) -> Result<RawHandle> {
    let degrees: Vec<usize> = degrees.to_vec(count)?;
    let mut edges = read_edges(
        comm,
        "destinations",
        degrees.iter().sum(),
        destinations,
        weights,
    )?
    .into_iter();
    let mut arrows = Vec::with_capacity(edges.len());
    for (source, degree) in sources.iter(count)?.zip(degrees) {
        let source = comm.group().check_rank("an element of sources", source?)?;
        let arrow = |edge: Edge| Arrow {
            source,
            destination: edge.rank,
            weight: edge.weight,
        };
        arrows.extend(edges.by_ref().take(degree).map(arrow));
    }
    let made = call.engine().block_on(async {
        let graph = comm.route_edges(&arrows, !weights.is_unweighted()).await?;
        comm.with_dist_graph(graph).await
    });
    with_hints(call, made?, info)
}

pub fn dist_graph_neighbors_count(_: &Call, comm: &Rc<Comm>) -> Result<(usize, usize, bool)> {
    let graph = comm.dist_graph()?;
    Ok((graph.incoming.len(), graph.outgoing.len(), graph.weighted))
}

#[expect(clippy::too_many_arguments, reason = "the procedure's own")]
pub fn dist_graph_neighbors(
    _: &Call,
    comm: &Rc<Comm>,
    source_room: usize,
    sources: Ints,
    source_weights: Ints,
    destination_room: usize,
    destinations: Ints,
    destination_weights: Ints,
) -> Result<()> {
    let graph = comm.dist_graph()?;
    let write = |edges: &[Edge], room, ranks: Ints, weights: Ints| {
        let edges = edges.iter().take(room);
        if graph.weighted && !weights.is_unweighted() {
            weights.write(edges.clone().map(|edge| edge.weight))?;
        }
        ranks.write(edges.map(|edge| edge.rank))
    };
    write(&graph.incoming, source_room, sources, source_weights)?;
    write(
        &graph.outgoing,
        destination_room,
        destinations,
        destination_weights,
    )
}
