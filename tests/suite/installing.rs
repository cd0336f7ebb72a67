//! Each way of installing Weft, followed by a real job, in a folder outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tempfile::TempDir;
use weft_tests::{Finished, installed, output_of, outside, repository};

use crate::cluster::on_cluster;
use crate::launch::shell::{Expect, Shell};

/// Runs `script` in a new folder, with no Weft on `PATH`.
#[track_caller]
fn elsewhere(script: &str) -> Finished {
    let folder = TempDir::new().unwrap();
    let script = format!("set -eo pipefail; PATH=${{PATH#*:}}; cd \"$ELSEWHERE\"\n{script}");
    let mut shell = Shell::under(&[] as &[&str], 1500, &script);
    if script.contains("$DIST") {
        shell = shell.env("DIST", dist());
    }
    let shell = shell
        .env("ELSEWHERE", folder.path())
        .env("REPOSITORY", repository());
    shell
        .env("CARGO", env!("CARGO"))
        .env("KEPT", env!("CARGO_TARGET_TMPDIR"))
        .run()
}

/// The folder with the tarball and the wheel of the installation under test.
fn dist() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dist");
        let _ = std::fs::remove_dir_all(&folder);
        let mut xtask = Command::new(env!("CARGO"));
        xtask.current_dir(repository()).args(["xtask", "dist"]);
        output_of(
            xtask
                .arg("--prefix")
                .arg(installed("."))
                .arg("--out")
                .arg(&folder),
        );
        folder
    })
}

const UNPACK: &str = r#"tar xf "$DIST"/*.tar.gz; mv weft-* 'my weft'; weft="$PWD/my weft""#;

#[test]
fn the_tarball_runs_a_job_wherever_it_is_moved() {
    elsewhere(&format!(
        r#"{UNPACK}
        "$weft/bin/mpicc" "$REPOSITORY/tests/projects/hello.c" -o hello
        "$weft/bin/mpiexec" -n 2 ./hello
        mv "$weft" moved; moved/bin/mpiexec -n 1 ./hello"#
    ))
    .succeeded()
    .printed_lines(&["2 ranks of Weft", "2 ranks of Weft", "1 ranks of Weft"]);
}

#[test]
fn the_tarball_needs_no_hwloc_and_leaves_a_program_its_own() {
    elsewhere(&format!(
        r#"{UNPACK}
        ldd "$weft"/bin/* "$weft"/lib/libmpi_abi.so.1 "$weft"/lib/mpich/libmpi.so.12 >needed
        grep '=>' needed | grep -Ev 'my weft/|lib(c|m|dl|rt|pthread|gcc_s)\.so' && exit 1
        echo 'int hwloc_get_api_version(void) {{ return 77; }}' >own.c
        echo 'int hwloc_get_api_version(void); int main(void) {{ return hwloc_get_api_version(); }}' >user.c
        name=$(cd "$weft/lib/weft"; echo libhwloc.so.*)
        cc -shared own.c -Wl,-soname,$name -o $name; cc user.c ./$name -o user
        export LD_LIBRARY_PATH=$PWD; eval "$("$weft/bin/weft" env)"
        weft info; mpiexec -n 1 ./user"#
    ))
    .printed("Topology")
    .exited_with(77);
}

#[test]
fn the_module_file_loads_and_unloads() {
    if !outside::can_run("the module file", &["modulecmd", "bash", "--version"]) {
        return;
    }
    elsewhere(&format!(
        r#"{UNPACK}
        export MODULEPATH="$weft/share/modulefiles"; before=$PATH
        eval "$(modulecmd bash load weft)"
        mpicc "$REPOSITORY/tests/projects/hello.c" -o hello; mpiexec -n 1 ./hello
        [[ $MANPATH == "$weft/share/man:"* && -f $LD_AUDIT ]]
        eval "$(modulecmd bash unload weft)"
        [[ $PATH == "$before" && -z $LD_AUDIT ]]"#
    ))
    .succeeded()
    .printed_lines(&["1 ranks of Weft"]);
}

#[test]
fn manual_pages_and_completions_know_the_options() {
    elsewhere(&format!(
        r#"{UNPACK}
        cd "$weft/share"
        for command in mpirun weft; do source bash-completion/completions/$command; done
        COMP_CWORD=1
        COMP_WORDS=(mpirun --rank); _mpirun mpirun --rank mpirun || true; echo "${{COMPREPLY[@]}}"
        COMP_WORDS=(weft tu); _weft weft tu weft || true; echo "${{COMPREPLY[@]}}"
        grep -q bind-to zsh/site-functions/_mpiexec; grep -q bind-to fish/*/mpiexec.fish
        grep -q 'report\\-bindings' man/man1/mpiexec.1; grep -q WEFT_CXX man/man1/mpicxx.1
        grep -q missing man/man1/weft-info.1"#
    ))
    .succeeded()
    .printed_lines(&["--rank-by", "tune"]);
}

#[test]
fn the_wheel_serves_mpi4py_and_c() {
    if !outside::can_run("the wheel", &["python3", "-c", "import ensurepip"]) {
        return;
    }
    elsewhere(
        r#"python3 -m venv 'an env'; source 'an env/bin/activate'
        python -m pip install --quiet --only-binary=:all: "$DIST"/*-manylinux_2_*.whl 'mpi4py==4.1.*'
        newest=$(objdump -p 'an env'/bin/mpiexec 'an env'/lib/{libmpi_abi.so.1,weft/*} |
            grep -o 'GLIBC_2\.[0-9]*' | sort -V | tail -1)
        ls "$DIST"/*-manylinux_2_"${newest#*.}"_*.whl >/dev/null
        cp "$REPOSITORY"/examples/sample_sort.py "$REPOSITORY"/tests/projects/hello.c .
        mpirun -n 3 python sample_sort.py; python sample_sort.py
        mpicc hello.c -o hello; ./hello
        python -m pip uninstall --quiet --yes weft-mpi; ! ls 'an env/bin/mpiexec' 2>/dev/null"#,
    )
    .succeeded()
    .printed_lines(&[
        "3 ranks of Weft sorted 300000 numbers",
        "1 ranks of Weft sorted 100000 numbers",
        "1 ranks of Weft",
    ]);
}

const PRIMES: &str = "3 ranks found 664579 primes, up to 9999991";

/// Nothing is optimised, and what is built is kept for the next run.
#[test]
fn cargo_installs_the_launcher_and_the_crate_from_git() {
    elsewhere(
        r#"mkdir weft app app/src app/src/bin
        tar -C "$REPOSITORY" -c Cargo.toml Cargo.lock benches ci crates examples tests topology transports |
            tar -C weft -x
        git -C weft init --quiet; git -C weft add .
        git -C weft -c user.name=test -c user.email=test@localhost commit --quiet --no-gpg-sign -m weft
        url=file://$PWD/weft
        export CARGO_TARGET_DIR=$KEPT/from-git CARGO_INCREMENTAL=0
        export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false
        # Cargo would keep a clone of each run's repository in the user's home.
        home=${CARGO_HOME:-$HOME/.cargo}; export CARGO_HOME=$KEPT/cargo-home
        mkdir -p "$CARGO_HOME"; rm -rf "$CARGO_HOME/git"
        for kept in registry config config.toml; do
            [[ ! -e $home/$kept ]] || ln -sfn "$home/$kept" "$CARGO_HOME/$kept"
        done
        "$CARGO" install --quiet --debug --locked --root tools --git "$url" weft-launcher

        cd app; cp ../weft/Cargo.lock .; cp ../weft/examples/{life,primes}.rs src/bin
        printf '[package]\nname = "app"\nedition = "2024"\n[dependencies]\nweft = { git = "%s" }\n' "$url" >Cargo.toml
        "$CARGO" run --quiet --bin life :
        tr -d '\0' <: | wc -c
        "$CARGO" build --quiet --bin primes
        ../tools/bin/mpiexec -n 3 "$CARGO_TARGET_DIR/debug/primes"
        "$CARGO" test --quiet --bin life | grep -o '1 passed'
        ! ldd "$CARGO_TARGET_DIR/debug/life" | grep -E 'hwloc|mpi'"#,
    )
    .succeeded()
    .printed_lines(&[
        "On 4 ranks the glider is back after 192 steps",
        "5",
        PRIMES,
        "1 passed",
    ]);

    if outside::can_run(
        "a Rust program under srun",
        &["sh", "-c", "command -v srun"],
    ) {
        let primes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("from-git/debug/primes");
        for interface in ["pmi2", "pmix"] {
            let script = format!("srun --mpi={interface} -N2 -n3 {primes:?}");
            on_cluster(&script, |job| job.succeeded().printed_lines(&[PRIMES]));
        }
    }
}
