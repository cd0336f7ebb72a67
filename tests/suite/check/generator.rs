//! Makes a C program of twins: functions that are correct, or wrong in one way if asked to be.

use std::fmt::Write;

/// What the checker must say of a wrong twin.
#[derive(Clone, Copy)]
pub enum Verdict {
    Error(&'static str),
    Warning(&'static str),
}

/// Runs on three ranks. The finding must name each line of `body` that ends with [`MARK`].
pub struct Twins {
    pub verdict: Verdict,
    pub body: String,
}

pub const MARK: &str = "//!";

const PROLOGUE: &str = r#"#include <mpi.h>
#include <stdlib.h>
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
int rank, wrong, flag, in[64], out[64], spare[64] = {1}, *base;
int ones[] = {1, 1, 1}, places[] = {0, 1, 2}, offsets[] = {0, 4, 8};
MPI_Aint addresses[] = {0, 4, 8};
MPI_Request request, other;
MPI_Message message;
MPI_Comm comm, ring;
MPI_Group world, group;
MPI_Datatype type, made;
MPI_Op op;
MPI_Win win;
MPI_File file;
void keep(void *in, void *inout, int *len, MPI_Datatype *type) {}
void only(int rank) { MPI_Group_incl(world, 1, &rank, &group); }
"#;

/// `PROGRAM N` runs the wrong twin N, and `PROGRAM` alone every correct one.
const MAIN: &str = r#"
int main(int argc, char **argv)
{
    static char attached[1 << 16];
    MPI_Init(&argc, &argv);
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_group(WORLD, &world);
    MPI_Cart_create(WORLD, 1, (int[]){3}, ones, 0, &ring);
    wrong = argc > 1;
    for (int i = 0; i < sizeof twins / sizeof *twins; i++) {
        if (!wrong || i == atoi(argv[1])) {
            MPI_Barrier(WORLD);
            twins[i]();
        }
    }
    MPI_Comm_free(&ring);
    MPI_Group_free(&world);
    return MPI_Finalize();
}
"#;

/// The source, and the numbers of the marked lines of each of the `twins`.
pub fn source(twins: &[Twins]) -> (String, Vec<Vec<usize>>) {
    let (mut source, mut marks) = (String::from(PROLOGUE), Vec::new());
    for (index, Twins { body, .. }) in twins.iter().enumerate() {
        let lines = body.lines().zip(source.lines().count() + 2..);
        marks.push((lines.filter(|it| it.0.ends_with(MARK)).map(|it| it.1)).collect());
        writeln!(source, "static void twin{index}(void) {{\n{body}\n}}").unwrap();
    }
    let names: Vec<_> = (0..twins.len())
        .map(|index| format!("twin{index}"))
        .collect();
    writeln!(
        source,
        "static void (*twins[])(void) = {{{}}};",
        names.join(", ")
    )
    .unwrap();
    (source + MAIN, marks)
}

/// A call's text, in which `$COMM`, `$TYPE` and the like stand for arguments.
#[derive(Clone)]
pub struct Call {
    text: String,
    /// What completes it, if it has a request.
    pub ending: &'static str,
}

impl Call {
    pub fn new(name: &str, arguments: &str) -> Self {
        Self {
            text: format!("MPI_{name}({arguments}); {MARK}\n"),
            ending: "",
        }
    }

    /// The blocking, the nonblocking and the persistent form. `tails` are the arguments that only
    /// the first and only the last take.
    pub fn forms(name: &str, arguments: &str, tails: [&str; 2]) -> [Self; 3] {
        let immediate = format!("I{}", name.to_lowercase());
        let mut forms = [
            Self::new(name, &format!("{arguments}{}", tails[0])),
            Self::new(&immediate, &format!("{arguments}, &request")),
            Self::new(
                &format!("{name}_init"),
                &format!("{arguments}{}, &request", tails[1]),
            ),
        ];
        forms[1].ending = "MPI_Wait(&request, IGNORE);\n";
        forms[2].text += "MPI_Start(&request);\n";
        forms[2].ending = "MPI_Wait(&request, IGNORE); MPI_Request_free(&request);\n";
        forms
    }

    pub fn has(&self, argument: &str) -> bool {
        self.text.contains(argument)
    }

    pub fn with(&self, argument: &str, value: &str) -> Self {
        Self {
            text: self.text.replace(argument, value),
            ..*self
        }
    }

    /// The call, with the usual value for every argument that was given none.
    pub fn begun(&self) -> String {
        let usual = [
            ("$COMM", "ring"),
            ("$TYPE", "MPI_INT"),
            ("$COUNT", "1"),
            ("$ROOT", "0"),
            ("$OPERATION", "MPI_SUM"),
            ("$TAG", "5"),
            ("$DEST", "1"),
            ("$SOURCE", "0"),
            ("$TARGET", "2"),
            ("$PLACE", "0"),
        ];
        let fill = |text: String, (name, value)| text.replace(name, value);
        usual.into_iter().fold(self.text.clone(), fill)
    }

    pub fn whole(&self) -> String {
        self.begun() + self.ending
    }

    /// As [`whole`](Self::whole), for a call that the finding need not name.
    pub fn unmarked(&self) -> String {
        self.whole().replace(MARK, "")
    }
}
