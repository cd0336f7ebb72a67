//! The `WEFT_` variables that are not settings: mostly those that mpiexec gives to each rank.

use crate::Error;

pub const RANK: &str = "WEFT_RANK";
pub const SIZE: &str = "WEFT_SIZE";
pub const LOCAL_RANK: &str = "WEFT_LOCAL_RANK";
pub const LOCAL_SIZE: &str = "WEFT_LOCAL_SIZE";
/// Which of the programs on mpiexec's command line the rank runs, from 0.
pub const APP_NUMBER: &str = "WEFT_APP_NUMBER";
/// The name of the launcher's [desk](crate::desk) on this node.
pub const LAUNCHER: &str = "WEFT_LAUNCHER";
/// The slots that the job has left free, as `HOST:SLOTS,...`, for the jobs that it spawns.
pub const SPARE_SLOTS: &str = "WEFT_SPARE_SLOTS";
/// The values of `--launcher` and `--launch-agent`, for those jobs too.
pub const LAUNCH_METHOD: &str = "WEFT_LAUNCH_METHOD";
pub const LAUNCH_AGENT: &str = "WEFT_LAUNCH_AGENT";

/// The compilers that mpicc, mpicxx and mpifort run.
pub const CC: &str = "WEFT_CC";
pub const CXX: &str = "WEFT_CXX";
pub const FC: &str = "WEFT_FC";

/// None of these is a misspelt setting.
pub const ALL: [&str; 12] = [
    RANK,
    SIZE,
    LOCAL_RANK,
    LOCAL_SIZE,
    APP_NUMBER,
    LAUNCHER,
    SPARE_SLOTS,
    LAUNCH_METHOD,
    LAUNCH_AGENT,
    CC,
    CXX,
    FC,
];

/// Reads a number that a launcher must have set.
pub(crate) fn number<T: std::str::FromStr>(name: &'static str) -> Result<T, Error> {
    let value = std::env::var(name).unwrap_or_default();
    value.parse().map_err(|_| Error::Variable { name, value })
}
