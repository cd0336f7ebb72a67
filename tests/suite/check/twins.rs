//! The twins of each class of error, for each call that can have it.

use super::generator::Verdict::{Error, Warning};
use super::generator::{Call, MARK, Twins, Verdict};

fn twins(verdict: Verdict, body: impl Into<String>) -> Twins {
    let body = body.into();
    Twins { verdict, body }
}

fn sends(names: &[&str]) -> Vec<Call> {
    let forms = |name: &&str| Call::forms(name, "in, $COUNT, $TYPE, $DEST, $TAG, $COMM", ["", ""]);
    names.iter().flat_map(forms).collect()
}

fn all_sends() -> Vec<Call> {
    sends(&["Send", "Ssend", "Bsend"])
}

fn receives() -> [Call; 3] {
    Call::forms(
        "Recv",
        "out, $COUNT, $TYPE, $SOURCE, $TAG, $COMM",
        [", IGNORE", ""],
    )
}

/// Each in its three forms.
#[rustfmt::skip]
fn collectives() -> Vec<[Call; 3]> {
    let (reduced, even) = ("in, out, $COUNT, $TYPE, $OPERATION", "in, $COUNT, $TYPE, out, $COUNT, $TYPE");
    let gathered = "in, $COUNT, $TYPE, out, ones, places, $TYPE";
    let listed = "in, ones, places, $TYPE, out, ones, places, $TYPE";
    let typed = |places| {
        let side = format!("ones, {places}, (MPI_Datatype[]){{$TYPE, $TYPE, $TYPE}}");
        format!("in, {side}, out, {side}")
    };
    let calls = [
        ("Bcast", "out, $COUNT, $TYPE, $ROOT"),
        ("Gather", &format!("{even}, $ROOT")),
        ("Gatherv", &format!("{gathered}, $ROOT")),
        ("Scatter", &format!("{even}, $ROOT")),
        ("Scatterv", "in, ones, places, $TYPE, out, $COUNT, $TYPE, $ROOT"),
        ("Allgather", even), ("Allgatherv", gathered),
        ("Alltoall", even), ("Alltoallv", listed), ("Alltoallw", &typed("offsets")),
        ("Neighbor_allgather", even), ("Neighbor_allgatherv", gathered),
        ("Neighbor_alltoall", even), ("Neighbor_alltoallv", listed),
        ("Neighbor_alltoallw", &typed("addresses")),
        ("Reduce", &format!("{reduced}, $ROOT")),
        ("Allreduce", reduced), ("Scan", reduced), ("Exscan", reduced),
        ("Reduce_scatter_block", reduced),
        ("Reduce_scatter", "in, out, ones, $TYPE, $OPERATION"),
    ];
    let forms = |(name, arguments)| {
        Call::forms(name, &format!("{arguments}, $COMM"), ["", ", MPI_INFO_NULL"])
    };
    calls.into_iter().map(forms).collect()
}

/// With whether each writes at the target.
#[rustfmt::skip]
fn accesses() -> [(Call, bool); 6] {
    let target = "$TARGET, $PLACE, 1, $TYPE";
    [
        (Call::new("Put", &format!("in, 1, MPI_INT, {target}, win")), true),
        (Call::new("Get", &format!("out, 1, MPI_INT, {target}, win")), false),
        (Call::new("Accumulate", &format!("in, 1, MPI_INT, {target}, MPI_SUM, win")), true),
        (Call::new("Get_accumulate", &format!("in, 1, MPI_INT, out, 1, MPI_INT, {target}, MPI_SUM, win")), true),
        (Call::new("Fetch_and_op", "in, out, $TYPE, $TARGET, $PLACE, MPI_SUM, win"), true),
        (Call::new("Compare_and_swap", "in, in + 1, out, $TYPE, $TARGET, $PLACE, win"), true),
    ]
}

fn in_window(body: &str) -> String {
    format!(
        "MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &base, &win);\n{body}\nMPI_Win_free(&win);"
    )
}

fn between_fences(body: &str) -> String {
    in_window(&format!(
        "MPI_Win_fence(0, win);\n{body}\nMPI_Win_fence(0, win);"
    ))
}

/// Rank 0 does the first and rank 1 the second.
fn pair(first: &str, second: &str) -> String {
    format!("if (rank == 0) {{\n{first}}} else if (rank == 1) {{\n{second}}}")
}

pub fn invalid_parameters() -> Vec<Twins> {
    let bad = [
        ("$COMM", "wrong ? MPI_COMM_NULL : ring"),
        ("$TYPE", "wrong ? MPI_DATATYPE_NULL : MPI_INT"),
        ("$COUNT", "wrong ? -1 : 1"),
        ("$TAG", "wrong ? -77 : 5"),
        ("$DEST", "wrong ? 3 : 1"),
        ("$SOURCE", "wrong ? 3 : 0"),
        ("$ROOT", "wrong ? 3 : 0"),
        ("$OPERATION", "wrong ? MPI_OP_NULL : MPI_SUM"),
        ("$TARGET", "wrong ? 3 : 2"),
        ("$PLACE", "wrong ? 16 : 0"),
    ];
    let spoilt = |call: &Call| -> Vec<_> {
        let applicable = bad.iter().filter(|it| call.has(it.0));
        applicable
            .map(|(name, value)| call.with(name, value).whole())
            .collect()
    };
    let (send, receive) = (all_sends()[0].unmarked(), receives()[0].unmarked());
    let mut bodies = Vec::new();
    for call in sends(&["Send"]) {
        bodies.extend(spoilt(&call).iter().map(|it| pair(it, &receive)));
    }
    for call in receives() {
        bodies.extend(spoilt(&call).iter().map(|it| pair(&send, it)));
    }
    for (index, forms) in collectives().iter().enumerate() {
        bodies.extend(spoilt(&forms[index % 3]));
    }
    for (call, _) in accesses() {
        bodies.extend(spoilt(&call).iter().map(|it| between_fences(&pair(it, ""))));
    }
    let mut all: Vec<_> = bodies
        .into_iter()
        .map(|it| twins(Error("failed call"), it))
        .collect();
    all.push(twins(
        Warning("failed call, left to the program"),
        "MPI_Comm_dup(WORLD, &comm); MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        if (wrong && rank == 0) MPI_Bcast(in, 1, MPI_INT, 9, comm); //!
        MPI_Barrier(comm); MPI_Comm_free(&comm);",
    ));
    all
}

#[rustfmt::skip]
pub fn leaks() -> Vec<Twins> {
    let objects = [
        ("Comm_dup(WORLD, &comm)", "Comm_free(&comm)"),
        ("Comm_split(WORLD, rank % 2, 0, &comm)", "Comm_free(&comm)"),
        ("Comm_create(WORLD, world, &comm)", "Comm_free(&comm)"),
        ("Comm_group(ring, &group)", "Group_free(&group)"),
        ("Group_excl(world, 1, &rank, &group)", "Group_free(&group)"),
        ("Type_contiguous(2, MPI_INT, &type)", "Type_free(&type)"),
        ("Type_dup(MPI_INT, &type)", "Type_free(&type)"),
        ("Op_create(keep, 1, &op)", "Op_free(&op)"),
        ("Win_create(in, 4, 4, MPI_INFO_NULL, WORLD, &win)", "Win_free(&win)"),
        ("File_open(WORLD, \"twin\", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file)", "File_close(&file)"),
        ("Send_init(in, 1, MPI_INT, 0, 0, WORLD, &request)", "Request_free(&request)"),
        ("Barrier_init(WORLD, MPI_INFO_NULL, &request)", "Request_free(&request)"),
    ];
    let leak = |(make, free)| format!("MPI_{make}; {MARK}\nif (!wrong) MPI_{free};");
    objects.map(|it| twins(Warning("leak"), leak(it))).into()
}

pub fn request_misuse() -> Vec<Twins> {
    let unfinished = |call: &Call| format!("{}if (!wrong) {{ {} }}\n", call.begun(), call.ending);
    let (send, receive) = (all_sends()[0].unmarked(), receives()[0].unmarked());
    let with_request = |call: &&Call| !call.ending.is_empty();
    let mut bodies = Vec::new();
    bodies.extend(
        (all_sends().iter().filter(with_request)).map(|it| pair(&unfinished(it), &receive)),
    );
    bodies.extend((receives().iter().filter(with_request)).map(|it| pair(&send, &unfinished(it))));
    bodies.extend(collectives().iter().map(|forms| unfinished(&forms[1])));
    bodies.push(
        "MPI_Ibarrier(WORLD, &request); //!
        if (wrong) MPI_Request_free(&request); //!
        MPI_Wait(&request, IGNORE);"
            .into(),
    );
    let mut all: Vec<_> = bodies
        .into_iter()
        .map(|it| twins(Error("request misuse"), it))
        .collect();
    let freed = receives()[1].begun() + "if (wrong) MPI_Request_free(&request); //!\n";
    let freed = pair(&send, &(freed + receives()[1].ending));
    all.push(twins(Warning("request misuse"), freed));
    for send in sends(&["Bsend"]) {
        let body = pair(&send.whole(), &format!("if (!wrong) {receive}"));
        all.push(twins(Error("lost message"), body));
    }
    all
}

pub fn type_mismatches() -> Vec<Twins> {
    let float = "wrong ? MPI_FLOAT : MPI_INT";
    let mut takers: Vec<_> = receives().iter().map(Call::whole).collect();
    takers.extend(receives().map(|it| it.with("$SOURCE", "MPI_ANY_SOURCE").whole()));
    takers.push("MPI_Mprobe(0, 5, ring, &message, IGNORE);\nMPI_Mrecv(out, 1, MPI_INT, &message, IGNORE); //!\n".into());
    takers.push(
        "MPI_Sendrecv_replace(out, 1, MPI_INT, MPI_PROC_NULL, 0, 0, 5, ring, IGNORE); //!\n".into(),
    );
    takers.push("MPI_Sendrecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, out, 2, MPI_INT, 0, MPI_ANY_TAG, ring, IGNORE); //!\n".into());
    let pairs = all_sends().into_iter().zip(takers);
    let mut bodies: Vec<_> = pairs
        .map(|(send, taker)| pair(&send.with("$TYPE", float).whole(), &taker))
        .collect();
    // A struct that is received as the start of a longer array.
    bodies.push(format!(
        "MPI_Type_create_struct(2, ones, addresses, (MPI_Datatype[]){{MPI_FLOAT, MPI_INT}}, &made);
        MPI_Type_commit(&made);\n{}\nMPI_Type_free(&made);",
        pair(
            &all_sends()[0]
                .with("$TYPE", "wrong ? MPI_2INT : MPI_FLOAT_INT")
                .whole(),
            &receives()[0]
                .with("$TYPE", "made")
                .with("$COUNT", "3")
                .whole()
        )
    ));
    // Two messages with one envelope, whose receives are completed in the opposite order.
    bodies.push(pair(
        "MPI_Bsend(in, 1, MPI_INT, 1, 5, ring); //!\nMPI_Bsend(in, 1, MPI_FLOAT, 1, 5, ring);\n",
        "MPI_Irecv(out, 1, wrong ? MPI_FLOAT : MPI_INT, MPI_ANY_SOURCE, 5, ring, &request); //!
        MPI_Recv(spare, 1, wrong ? MPI_INT : MPI_FLOAT, 0, 5, ring, IGNORE);
        MPI_Wait(&request, IGNORE);\n",
    ));
    for (call, _) in &accesses()[..2] {
        bodies.push(between_fences(&pair(
            &call.with("$TYPE", float).whole(),
            "",
        )));
    }
    bodies
        .into_iter()
        .map(|it| twins(Error("type mismatch"), it))
        .collect()
}

pub fn collective_mismatches() -> Vec<Twins> {
    let differences = [
        ("$TYPE", "wrong && rank == 1 ? MPI_FLOAT : MPI_INT"),
        ("$ROOT", "wrong && rank == 1"),
        ("$OPERATION", "wrong && rank == 1 ? MPI_MAX : MPI_SUM"),
    ];
    let (all, mut bodies) = (collectives(), Vec::new());
    for (index, forms) in all.iter().enumerate() {
        for call in forms {
            let applicable = differences.iter().filter(|it| call.has(it.0));
            bodies.extend(applicable.map(|(name, value)| call.with(name, value).whole()));
        }
        if forms[0].has("$COUNT") {
            bodies.push(
                forms[0]
                    .with("$COUNT", "wrong && rank == 1 ? 0 : 1")
                    .whole(),
            );
        }
        let (this, next) = (forms[0].whole(), all[(index + 1) % all.len()][0].whole());
        bodies.push(format!("if (wrong && rank == 1) {this} else {next}"));
    }
    bodies.push("if (wrong && rank) MPI_Comm_dup(WORLD, &comm); //!\nelse MPI_Comm_split(WORLD, 0, 0, &comm); //!\nMPI_Comm_free(&comm);".into());
    bodies.push("if (!wrong || rank) MPI_Barrier(WORLD); //!".into());
    bodies.push(in_window("if (!wrong || rank) MPI_Win_fence(0, win); //!"));
    bodies.push(
        "MPI_Comm half; MPI_Comm_split(WORLD, rank > 0, 0, &half);
        MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &comm);
        MPI_Allgather(in, rank ? 1 : 2, MPI_INT, out, rank ? 2 : 1, wrong && rank == 2 ? MPI_FLOAT : MPI_INT, comm); //!
        MPI_Comm_free(&comm); MPI_Comm_free(&half);"
            .into(),
    );
    bodies
        .into_iter()
        .map(|it| twins(Error("collective mismatch"), it))
        .collect()
}

pub fn deadlocks() -> Vec<Twins> {
    let (send, receive) = (&all_sends()[0], &receives()[0]);
    let (next, previous) = ("(rank + 1) % 3", "(rank + 2) % 3");
    // The call that blocks is the wait, if there is one.
    let blocking = |call: &Call| match call.ending {
        "" => call.whole(),
        _ => format!("{} {MARK}\n", call.unmarked().trim_end()),
    };
    // Around a ring. The correct twin has one rank go the other way.
    let ring = |first: &str, second: &str| {
        let [quiet_first, quiet_second] = [first, second].map(|it| it.replace(MARK, ""));
        format!(
            "if (wrong || rank) {{\n{first}{quiet_second}}} else {{\n{quiet_second}{quiet_first}}}"
        )
    };
    let (give, take) = (
        send.with("$DEST", next).whole(),
        receive.with("$SOURCE", previous).whole(),
    );
    let mut all = Vec::new();
    for call in receives() {
        for source in [previous, "MPI_ANY_SOURCE"] {
            let body = ring(&blocking(&call.with("$SOURCE", source)), &give);
            all.push(twins(Error("deadlock"), body));
        }
    }
    for (name, class) in [
        ("Ssend", "deadlock"),
        ("Send", "deadlock unless MPI buffers a send"),
    ] {
        for call in sends(&[name]) {
            all.push(twins(
                Error(class),
                ring(&blocking(&call.with("$DEST", next)), &take),
            ));
        }
    }
    let taken = take.replace(MARK, "");
    let any = format!(
        "{}MPI_Waitany(1, &request, &flag, IGNORE); //!\n",
        receives()[1]
            .with("$SOURCE", previous)
            .begun()
            .replace(MARK, "")
    );
    let bodies = [
        ring(
            &format!("MPI_Probe({previous}, 5, ring, IGNORE); //!\n{taken}"),
            &give,
        ),
        ring(&any, &give),
        pair(
            &all_sends()[3].whole(),
            &receive.with("$TAG", "wrong ? 6 : 5").whole(),
        ),
        pair(
            &all_sends()[3].whole(),
            &receive.with("$COMM", "wrong ? WORLD : ring").whole(),
        ),
        pair(
            &format!("if (!wrong) {}", send.unmarked()),
            &receive.whole(),
        ),
        "MPI_Barrier(wrong && rank ? ring : WORLD); //!".into(),
        "MPI_Ibarrier(wrong && rank ? ring : WORLD, &request);\nMPI_Wait(&request, IGNORE); //!"
            .into(),
        format!(
            "if (wrong && rank == 1) {}MPI_Bcast(in, 1, MPI_INT, 0, WORLD); //!\n{}",
            receive.whole(),
            pair(&send.unmarked(), &receive.unmarked())
        ),
        in_window(&format!(
            "only(!rank);\n{}\nMPI_Group_free(&group);",
            pair(
                "MPI_Win_post(group, 0, win);\nMPI_Win_wait(win); //!\n",
                "if (!wrong) { MPI_Win_start(group, 0, win); MPI_Win_complete(win); }\n"
            )
        )),
    ];
    all.extend(bodies.map(|it| twins(Error("deadlock"), it)));
    all
}

pub fn buffers_in_use() -> Vec<Twins> {
    let (send, receive) = (all_sends()[0].unmarked(), receives()[0].unmarked());
    let touched =
        |call: &Call, buffer| format!("{}{buffer}[0] += wrong;\n{}", call.begun(), call.ending);
    let mut bodies = Vec::new();
    for call in all_sends().iter().filter(|it| !it.ending.is_empty()) {
        bodies.push(pair(&touched(call, "in"), &receive));
    }
    for call in &receives()[1..] {
        // The message is there before the receive is posted.
        let taker = format!("MPI_Probe(0, 5, ring, IGNORE);\n{}", touched(call, "out"));
        bodies.push(pair(&send, &taker));
        let second = "MPI_Irecv(out + 2 - wrong, 1, MPI_INT, 0, 5, ring, &other); //!\nMPI_Wait(&other, IGNORE);\n";
        let taker = format!(
            "{}{second}{}",
            call.with("$COUNT", "2").begun(),
            call.ending
        );
        bodies.push(pair(&send.repeat(2), &taker));
    }
    for forms in collectives() {
        bodies.push(touched(
            &forms[1],
            if forms[1].has("(in") {
                "in"
            } else {
                "if (!rank) out"
            },
        ));
    }
    bodies.push("MPI_Sendrecv(in, 2, MPI_INT, rank, 0, in + 2 - wrong, 2, MPI_INT, rank, 0, WORLD, IGNORE); //!".into());
    // The even elements and the odd ones lie between each other, but apart.
    bodies.push(
        "MPI_Type_vector(4, 1, 2, MPI_INT, &made); MPI_Type_commit(&made);
        MPI_Irecv(out, 1, made, rank, 0, WORLD, &request); //!
        MPI_Send(out + 1 + wrong, 1, made, rank, 0, WORLD); //!
        MPI_Wait(&request, IGNORE); MPI_Type_free(&made);"
            .into(),
    );
    // A shorter send lies between the start of the long one and the receive.
    bodies.push(
        "MPI_Isend(in, 8, MPI_INT, rank, 0, WORLD, &request); //!
        MPI_Isend(in + 1, 1, MPI_INT, rank, 1, WORLD, &other);
        MPI_Recv(in + 8 - wrong, 1, MPI_INT, rank, 1, WORLD, IGNORE); //!
        MPI_Recv(out, 8, MPI_INT, rank, 0, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE); MPI_Wait(&other, IGNORE);"
            .into(),
    );
    for (call, _) in accesses() {
        let buffer = if call.has("out,") { "out" } else { "in" };
        bodies.push(between_fences(&pair(&touched(&call, buffer), "")));
    }
    bodies
        .into_iter()
        .map(|it| twins(Error("buffer in use"), it))
        .collect()
}

pub fn wildcard_races() -> Vec<Twins> {
    let mut takers = receives()
        .map(|it| it.with("$SOURCE", "MPI_ANY_SOURCE").whole())
        .to_vec();
    takers.push("MPI_Mprobe(MPI_ANY_SOURCE, 5, ring, &message, IGNORE); //!\nMPI_Mrecv(out, 1, MPI_INT, &message, IGNORE);\n".into());
    // In the correct twin, rank 2 sends only once it has heard from rank 1 by way of rank 0.
    let race = |taker| {
        format!(
            "if (rank == 1) for (int i = 0; i < 2; i++) {{
                {taker}
                if (!wrong && i == 0) MPI_Send(in, 0, MPI_INT, 0, 6, ring);
            }} else {{
                if (!wrong && rank == 2) MPI_Recv(out, 0, MPI_INT, 0, 6, ring, IGNORE);
                {}
                if (!wrong && rank == 0) MPI_Recv(out, 0, MPI_INT, 1, 6, ring, IGNORE);
                if (!wrong && rank == 0) MPI_Send(in, 0, MPI_INT, 2, 6, ring);
            }}",
            all_sends()[0].whole()
        )
    };
    takers
        .into_iter()
        .map(|it| twins(Warning("wildcard race"), race(it)))
        .collect()
}

pub fn rma_errors() -> Vec<Twins> {
    let put = accesses()[0].0.with("in,", "spare,");
    let mut all = Vec::new();
    for (call, writes) in accesses() {
        let outside = format!(
            "if (!wrong) MPI_Win_lock_all(0, win);\n{}MPI_Win_unlock_all(win);\n",
            call.whole()
        );
        all.push(twins(Error("failed call"), in_window(&pair(&outside, ""))));

        let rival = if writes && !call.has("Put") {
            accesses()[1].0.with("out,", "spare,")
        } else {
            put.clone()
        };
        let (first, second) = (call.whole(), rival.with("$PLACE", "!wrong").whole());
        let locked = |kind, body: &str| {
            format!("MPI_Win_lock({kind}, 2, 0, win);\n{body}MPI_Win_unlock(2, win);\n")
        };
        let kind = "wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE";
        let shared = [&first, &rival.whole()].map(|it| locked("MPI_LOCK_SHARED", it));
        let bodies = [
            between_fences(&pair(&first, &second)),
            in_window(&pair(&locked(kind, &first), &locked(kind, &rival.whole()))),
            in_window(&pair(
                &format!("{}if (!wrong) MPI_Send(in, 0, MPI_INT, 1, 0, WORLD);\n", shared[0]),
                &format!("if (!wrong) MPI_Recv(in, 0, MPI_INT, 0, 0, WORLD, IGNORE);\n{}", shared[1]),
            )),
            in_window(&pair(
                &locked("MPI_LOCK_EXCLUSIVE", &format!("{first}if (!wrong) MPI_Win_flush(2, win);\n{}", rival.whole())),
                "",
            )),
            in_window(&format!(
                "if (rank == 2) {{
                    MPI_Group_excl(world, 1, &rank, &group); MPI_Win_post(group, 0, win); MPI_Win_wait(win);
                }} else {{
                    only(2); MPI_Win_start(group, 0, win);\n{}\nMPI_Win_complete(win);
                }}
                MPI_Group_free(&group);",
                pair(&first, &second)
            )),
        ];
        all.extend(bodies.map(|it| twins(Error("RMA conflict"), it)));
    }
    let repeated = pair(&put.whole(), &put.with("$PLACE", "!wrong").whole());
    all.push(twins(Warning("RMA conflict"), between_fences(&repeated)));
    all
}
