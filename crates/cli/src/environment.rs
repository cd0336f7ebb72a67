//! `weft env`: the set-up that mpiexec gives its ranks, for shells and other launchers.

use std::io::{self, Write};

use anyhow::Result;
use weft_launcher::{Prefix, prepend};

pub fn run() -> Result<()> {
    let prefix = Prefix::of_this_program()?;
    let mut variables = prefix.loader_variables(|name| std::env::var_os(name))?;
    for (name, folder) in [("PATH", "bin"), ("PKG_CONFIG_PATH", "lib/pkgconfig")] {
        let present = std::env::var_os(name).unwrap_or_default();
        variables.push((name, prepend(prefix.join(folder), &present)?));
    }
    for (name, value) in variables {
        let value = shlex::bytes::try_quote(value.as_encoded_bytes())?;
        io::stdout().write_all(&[b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
    }
    Ok(())
}
