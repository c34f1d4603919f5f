//! The variables, and the `convoke.toml` that goes with a command's paths.

use std::path::{Path, PathBuf};

use convoke_runtime::Settings;
use convoke_runtime::config::Config;

use crate::project::read_text;
use crate::say;
use crate::stop::Stop;

pub const CONFIG_FILE: &str = "convoke.toml";

pub fn read(paths: &[PathBuf]) -> Result<Settings, Stop> {
    let settings = Settings::from_env().map_err(Stop::Refused)?;
    let named = std::env::var_os("CONVOKE_CONFIG").filter(|path| !path.is_empty());
    let Some(file) =
        named.map(PathBuf::from).or_else(|| beside(paths).inspect(|file| announce(file)))
    else {
        return Ok(settings);
    };
    let text = read_text(&file, settings.limits.payload_bytes).map_err(Stop::Refused)?;
    let config = Config::parse(&text);
    let config = config.map_err(|why| Stop::Refused(format!("{}: {why}", file.display())))?;
    Ok(Settings { config, ..settings })
}

/// A `convoke.toml` can send any variable to any URL, so the user is told which one is in use.
fn announce(file: &Path) {
    say::note(format_args!("the settings come from {}", file.display()));
}

pub fn beside(paths: &[PathBuf]) -> Option<PathBuf> {
    let within = |path: &PathBuf| match path.is_dir() {
        true => path.join(CONFIG_FILE),
        false => path.with_file_name(CONFIG_FILE),
    };
    let here = paths.is_empty().then(|| Path::new(CONFIG_FILE).to_owned());
    paths.iter().map(within).chain(here).find(|file| file.is_file())
}
