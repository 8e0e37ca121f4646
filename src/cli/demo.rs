use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;

use super::{ExitStatus, GlobalArgs, live_view::LiveViewArgs, output, signals::StopFlag};
use crate::{
    ca::{Ca, LeafCertificates},
    games::{self, shadowverse::demo},
    net,
    proxy::{Proxy, ProxySettings, Route, Target},
    replay::{
        Script, Speed,
        client::{self, StepOutcome, StepResult},
        server::{self, Server},
    },
    tui::CaptureSetup,
};

/// Watch two scripted players battle on a stand-in server, through the proxy; all of it is made up
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap demo
  shadowtap demo --headless --name demo")]
pub(super) struct DemoCommand {
    #[command(flatten)]
    watch: LiveViewArgs,
}

impl DemoCommand {
    pub(super) fn run(self, places: &GlobalArgs) -> Result<ExitStatus> {
        let (store, games, is_watched) = (places.open_store()?, games::builtin(), self.watch.opens_inspector());
        let script = Arc::new(Script::new(demo::recording(), games.clone())?);
        // The user's own CA is left to be made for the hosts of a real capture.
        let certs = tempfile::tempdir().context("cannot make a temporary folder")?;
        let leaves = || LeafCertificates::new(Ca::open(certs.path(), &[])?.0);
        let (ours, log) = (leaves()?, Box::new(drop));
        let trusted = vec![ours.ca().path()];

        let (speed, ignore, leaves) = (Speed::default(), Vec::new(), Some(leaves()?));
        let options = server::ServerOptions {
            speed,
            ignore,
            answers_with_nearest: false,
            waits_for_all_players: true,
            leaves,
            log,
        };
        let server = Server::start(script.clone(), options)?;
        let target = Target::from_url(&format!("https://{}", server.address())).map_err(anyhow::Error::msg)?;
        let routes = vec![Route { listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), target }];
        let settings = ProxySettings { routes, upstream_ca: trusted.clone(), follow: true, ..ProxySettings::default() };
        let stop = StopFlag::on_signals()?;
        let proxy = Proxy::start(settings, games.clone(), ours, || self.watch.create_session(&store, "demo-"))?;
        output::info("this is a demo: the server, both players and all their traffic are made up");

        let options = client::ClientOptions {
            target: format!("https://{}{}", proxy.status().listeners[0], demo::API_BASE_PATH)
                .parse()
                .map_err(anyhow::Error::msg)?,
            trusted,
            timeout: Duration::from_secs(60),
            speed: if is_watched { Speed::RECORDED } else { Speed::default() },
            signup: false,
            set: Vec::new(),
        };
        let ended = stop.clone();
        let (finished, result) = std::sync::mpsc::channel();
        thread::spawn(move || {
            let played = net::build_runtime()
                .map_err(Into::into)
                .and_then(|runtime| runtime.block_on(client::play(&script, &options, &mut insist)));
            // Stopping the proxy cuts the players off, which is no failure.
            if !ended.wait(Duration::ZERO) {
                let ends_all = played.is_err() || !is_watched;
                let _ = finished.send(played);
                if ends_all {
                    ended.set();
                }
            }
        });
        let answer = self.watch.run(proxy, &store, &games, &stop, CaptureSetup::Demo, None)?;
        result.try_recv().unwrap_or(Ok(())).map_err(|why| anyhow!("the demo broke off: {why:#}")).map(|()| answer)
    }
}

fn insist(outcome: StepOutcome) -> Result<()> {
    match outcome.result {
        StepResult::Done | StepResult::Received(_) => Ok(()),
        StepResult::Missing(why) | StepResult::WrongAck(why) | StepResult::Skipped(why) => {
            bail!("{}: {why}", outcome.recorded.name)
        }
    }
}
