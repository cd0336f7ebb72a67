//! `weft manuals`: manual pages and shell completions, from the commands' own definitions.

use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

/// Writes them under `share`, where man and the shells look.
pub fn run(share: &Path, weft: Command) -> Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    for language in weft_cli::LANGUAGES {
        clap_mangen::generate_to(language.command(), &pages)?;
    }
    let launchers = ["mpiexec", "mpirun"].map(|name| weft_launcher::command().name(name));
    for mut command in launchers.into_iter().chain([weft]) {
        clap_mangen::generate_to(command.clone(), &pages)?;
        let name = command.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/site-functions/_{name}")),
            (
                Shell::Fish,
                format!("fish/vendor_completions.d/{name}.fish"),
            ),
        ] {
            let (file, mut script) = (share.join(file), Vec::new());
            clap_complete::generate(shell, &mut command, &name, &mut script);
            fs::create_dir_all(file.with_file_name(""))?;
            fs::write(file, script)?;
        }
    }
    Ok(())
}
