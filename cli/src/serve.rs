//! `convoke serve`.

use std::net::SocketAddr;

use convoke_runtime::Settings;
use tracing::Level;

use crate::args::ServeArgs;
use crate::project::{Project, Purpose};
use crate::say;
use crate::server::{Interrupts, Options, Server, block_on, link};
use crate::stop::Stop;

pub fn serve(args: &ServeArgs) -> Result<(), Stop> {
    say::log_from(Level::INFO);
    let settings = Settings::from_env().map_err(Stop::Refused)?;
    let project = Project::load(&args.paths, &settings.limits, Purpose::Register)?;
    let options = Options {
        address: SocketAddr::new(args.bind, args.port),
        data_dir: &args.data_dir,
        public_url: args.public_url.clone(),
        script: args.offline.then(|| project.script()).transpose()?,
        settings,
    };
    block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let server = Server::start(options, &project).await?;
        say::result(format_args!("Convoke is listening at {}", server.url))?;
        let base = args.public_url.as_ref().unwrap_or(&server.url);
        let base = format!("{}{}", base.trim_end_matches('/'), server.runtime.a2a_path());
        for name in server.runtime.served_names().await? {
            say::result(format_args!("A2A agent: {}", link(&base, &[&name])))?;
        }
        // Whatever was answered is on the disk, and the next start resumes the rest.
        interrupts.next().await;
        Ok(())
    })
}
