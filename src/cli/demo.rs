//! `shadowtap demo`: replays a made-up battle through the proxy, with both the server and the clients in this process.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::{exit_status::ExitStatus, global_args::GlobalArgs, live_view::LiveViewArgs, output, signals::StopFlag};
use crate::{
    ca::{Ca, LeafCertificates},
    games::{self, shadowverse::demo},
    net,
    proxy::{Proxy, ProxySettings, Route, Target},
    replay::{
        Script, Speed,
        client::{self, ClientOptions, StepOutcome, StepResult},
        server::{Server, ServerOptions},
    },
    tui::CaptureSetup,
};

/// How long a scripted player waits for the server.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// Watch two scripted players battle on a stand-in server, through the proxy; all of it is made up
#[derive(Args)]
#[command(after_help = "Examples:
  shadowtap demo
  shadowtap demo --headless --name demo")]
pub(super) struct DemoCommand {
    #[command(flatten)]
    live_view: LiveViewArgs,
}

impl DemoCommand {
    pub(super) fn run(self, global: &GlobalArgs) -> Result<ExitStatus> {
        let store = global.open_store()?;
        let games = games::builtin();
        let script = Arc::new(Script::new(demo::recording(), games.clone())?);

        // A temporary CA, so that the user's own is made later, for the hosts of a real capture.
        let certs = tempfile::tempdir().context("cannot make a temporary folder")?;
        let new_leaves = || LeafCertificates::new(Ca::open(certs.path(), &[])?.0);
        let proxy_leaves = new_leaves()?;
        let trusted = vec![proxy_leaves.ca().path()];

        let server_options = ServerOptions {
            speed: Speed::default(),
            ignore: Vec::new(),
            answers_with_nearest: false,
            waits_for_all_players: true,
            leaves: Some(new_leaves()?),
            log: Box::new(drop),
        };
        let server = Server::start(script.clone(), server_options)?;

        let target = Target::from_url(&format!("https://{}", server.address())).map_err(anyhow::Error::msg)?;
        let routes = vec![Route { listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), target }];
        let settings = ProxySettings { routes, upstream_ca: trusted.clone(), follow: true, ..ProxySettings::default() };
        let stop = StopFlag::on_signals()?;
        let proxy =
            Proxy::start(settings, games.clone(), proxy_leaves, || self.live_view.create_session(&store, "demo-"))?;
        output::info("this is a demo: the server, both players and all their traffic are made up");

        let api_url = format!("https://{}{}", proxy.status().listeners[0], demo::API_BASE_PATH);
        let client_options = ClientOptions {
            target: api_url.parse().map_err(anyhow::Error::msg)?,
            trusted,
            timeout: STEP_TIMEOUT,
            speed: if self.live_view.opens_inspector() { Speed::RECORDED } else { Speed::default() },
            signup: false,
            set: Vec::new(),
        };
        let players_result = self.start_players(script, client_options, stop.clone());

        let status = self.live_view.run(proxy, &store, &games, &stop, CaptureSetup::Demo, None)?;
        if let Ok(Err(error)) = players_result.try_recv() {
            bail!("the demo broke off: {error:#}");
        }
        Ok(status)
    }

    /// Plays the clients on a thread, and returns the channel on which their result arrives.
    /// When they finish, the demo stops, unless all went well and the user is in the inspector.
    fn start_players(&self, script: Arc<Script>, options: ClientOptions, stop: StopFlag) -> Receiver<Result<()>> {
        let opens_inspector = self.live_view.opens_inspector();
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let result = play(&script, &options);
            // Stopping the proxy cuts the players off, which is no failure.
            if stop.is_set() {
                return;
            }
            let should_stop = result.is_err() || !opens_inspector;
            let _ = sender.send(result);
            if should_stop {
                stop.set();
            }
        });
        receiver
    }
}

fn play(script: &Arc<Script>, options: &ClientOptions) -> Result<()> {
    net::build_runtime()?.block_on(client::play(script, options, &mut require_success))?;
    Ok(())
}

fn require_success(outcome: StepOutcome) -> Result<()> {
    match outcome.result {
        StepResult::Done | StepResult::Received(_) => Ok(()),
        StepResult::Missing(why) | StepResult::WrongAck(why) | StepResult::Skipped(why) => {
            bail!("{}: {why}", outcome.recorded.name)
        }
    }
}
