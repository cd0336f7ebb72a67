use weft_transport::in_process::{Fabric, Options};
use weft_transport::suite::Bed;
use weft_transport::{Process, Transport, contract_tests};

fn bed(ranks: u32) -> Bed {
    let options = Options {
        jitter: 5,
        ..Options::default()
    };
    let fabric = Fabric::new(ranks, options);
    let endpoint = |rank| Box::new(fabric.endpoint(Process(rank))) as Box<dyn Transport>;
    Bed {
        endpoints: (0..ranks).map(endpoint).collect(),
        tick: Box::new(move || fabric.tick()),
        has_chores: false,
    }
}

contract_tests!(bed);
