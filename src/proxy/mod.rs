//! The intercepting proxy: accepts connections, relays their bytes unchanged, and records them.
//!
//! A `listener` accepts a client and learns which server it wants. `bridge` connects to that `upstream` and terminates
//! TLS on both sides, and the `relay` then copies bytes both ways. On the way a `tap` parses a copy and queues it for
//! the `recorder`, the one thread that decodes and stores.
//!
//! A message that the `hold_policy` says may have to change is held until it is whole. The recorder decodes it, and
//! `intercept` decides what is sent in its place, while the `send_queue` keeps all that follows it in order.

mod alpn;
mod battle_node_redirect;
mod breakpoint_control_handle;
mod ca_download;
mod connect_client_to_upstream;
mod connect_error;
mod connection;
mod dns_server;
mod editing_backlog;
mod game_hooks;
mod hold_buffer;
mod hold_policy;
mod hold_tcp_frames;
mod host_map;
mod http2_editor;
mod http2_first_request;
mod http2_tap;
mod intercept;
mod intercept_config;
mod intercepted_record;
mod lifecycle;
mod listener;
mod mapped_path_prefix;
mod recorder;
mod recorder_queue;
mod recorder_sink;
mod relay;
mod resend;
mod resend_http2;
mod respond_from_file;
mod rule_parser;
mod send_queue;
mod settings;
mod shutdown_drain;
mod socks;
mod state;
mod stream_transform;
mod tap;
mod target;
mod target_discovery;
mod upstream;
mod upstream_probe;

pub use breakpoint_control_handle::Controls;
pub use dns_server::check_dns_loop;
pub use game_hooks::{NodeFollower, StreamTransform, StreamTransformFactory};
pub use host_map::HostMap;
pub use intercept_config::PausedMessage;
pub use lifecycle::{Proxy, ProxyStatus};
pub use rule_parser::{Breakpoint, Rule};
pub use settings::{ProxySettings, Route};
pub use target::{Scheme, Target};
pub use upstream_probe::{ProbeError, probe, probe_upstream_proxy};
