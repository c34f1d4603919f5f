//! `convoke init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use convoke_runtime::{Limits, flow_definition, flow_schema};
use convoke_service::definitions::check_definition;
use serde_json::json;

use crate::say;
use crate::settings::CONFIG_FILE;
use crate::stop::Stop;

/// Stands for the project's name in the files beside this one.
const NAME: &str = "PROJECT";
const FLOW: &str = include_str!("flow.yaml");

#[derive(Args)]
pub struct InitArgs {
    /// The folder to write, whose name becomes the agent's
    #[arg(value_name = "NAME")]
    folder: PathBuf,
}

pub fn init(InitArgs { folder }: &InitArgs) -> Result<(), Stop> {
    let name = name_of(folder)?;
    let files = [
        (format!("{name}.yaml"), FLOW.replace(NAME, &name)),
        (format!("{name}.test.yaml"), include_str!("flow.test.yaml").to_owned()),
        (CONFIG_FILE.to_owned(), include_str!("convoke.toml").replace(NAME, &name)),
        ("input.json".to_owned(), include_str!("input.json").to_owned()),
        ("offline.json".to_owned(), include_str!("offline.json").to_owned()),
        // Hidden, so that it is not taken for a definition.
        (".flow.schema.json".to_owned(), format!("{:#}\n", flow_schema())),
    ];
    let files = files.map(|(file, text)| (folder.join(file), text));
    if let Some((taken, _)) = files.iter().find(|(file, _)| file.symlink_metadata().is_ok()) {
        return Err(Stop::Refused(format!("{} exists: choose another NAME", taken.display())));
    }
    let write_all = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        files.iter().try_for_each(|(file, text)| File::create_new(file)?.write_all(text.as_bytes()))
    };
    write_all().map_err(|why| Stop::cannot(&format!("write in {}", folder.display()), why))?;
    let written = files.map(|(file, _)| file.display().to_string());
    let path = folder.to_string_lossy();
    let path = shlex::try_quote(&path).unwrap_or_default();
    let next = format!("Next: convoke run {path} --offline");
    say::report(json!({ "files": written }), format_args!("{}\n\n{next}", written.join("\n")))
}

/// The name goes into a file's name, a URL, YAML and TOML.
fn name_of(folder: &Path) -> Result<String, Stop> {
    let whole = std::path::absolute(folder).unwrap_or_default();
    let name = whole.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_valid = || {
        let flow = flow_definition(&name, FLOW);
        flow.is_ok_and(|it| check_definition(&it, &Default::default(), &Limits::default()).is_ok())
    };
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(is_plain)
        && is_valid()
    {
        return Ok(name.into_owned());
    }
    Err(Stop::Refused(format!(
        "\"{name:.80}\" cannot name an agent: give a short NAME of letters, digits, - and _"
    )))
}
