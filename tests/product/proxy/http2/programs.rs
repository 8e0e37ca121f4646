//! Chromium, curl and h2load through the proxy to nginx, whose own log says how many requests there were.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use shadowtap::decode::layers::to_base64;

use crate::support::{Running, Tap, eventually};

const FILE_COUNT: usize = 40;

/// nginx on two loopback ports, one with TLS, and a capture with a route to each.
struct Site {
    nginx: Child,
    _proxy: Running,
    tap: Tap,
    secure_url: String,
    plain_url: String,
}

impl Site {
    fn start(flags: &[&str]) -> Self {
        let tap = Tap::new();
        let own = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()]).unwrap();
        fs::write(tap.path("site.pem"), own.cert.pem()).unwrap();
        fs::write(tap.path("site.key"), own.signing_key.serialize_pem()).unwrap();
        let page = format!(
            "<link rel=icon href=data:,><script>
                const files = Array.from({{length: {FILE_COUNT}}}, (_, n) => fetch('/large?' + n).then(r => r.text()));
                Promise.all(files).then(() => fetch('/json')).then(r => r.json()).then(j => document.title = j.word);
            </script>"
        );
        fs::write(tap.path("page.html"), page).unwrap();
        fs::write(tap.path("large"), "0123456789".repeat(20_000)).unwrap();

        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [secure, plain] = listeners.map(|listener| listener.local_addr().unwrap());
        let config = format!(
            r#"daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                log_format short '$server_protocol $request_uri'; access_log access.log short; keepalive_requests 100000;
                client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                server {{
                    listen {secure} ssl http2; listen {plain} http2; root .; default_type text/html;
                    ssl_certificate site.pem; ssl_certificate_key site.key;
                    location /json {{ default_type application/json; return 200 '{{"word":"Lantern"}}'; }}
                }}
            }}"#
        );
        fs::write(tap.path("nginx.conf"), config).unwrap();
        let nginx =
            Command::new("nginx").arg("-p").arg(tap.path("")).args(["-c", "nginx.conf", "-e", "error.log"]).spawn();
        let nginx = nginx.expect("this test needs nginx");
        eventually("nginx", || TcpStream::connect(plain).ok());

        let routes = [format!("127.0.0.1:0=https://{secure}"), format!("127.0.0.1:0=http://{plain}")];
        let capture = ["capture", "--quiet", "--upstream-ca", "site.pem", "--route", &routes[0], "--route", &routes[1]];
        let proxy = tap.start(&[&capture, flags].concat());
        let plain = eventually("a listener", || {
            Some(proxy.stderr().split("listening on ").nth(2)?.split_once('\n')?.0.to_owned())
        });
        Self {
            nginx,
            secure_url: format!("https://{}", proxy.address),
            plain_url: format!("http://{plain}"),
            _proxy: proxy,
            tap,
        }
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.tap.path("")).env("no_proxy", "*");
        let output = command.output().unwrap_or_else(|error| panic!("this test needs {program}: {error}"));
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// Checks that nginx served that many requests over HTTP/2, and that each is stored with its whole response.
    #[track_caller]
    fn assert_all_stored(&self, count: usize) {
        let is_whole =
            |response: &Value| response["pair"].is_u64() && !response["notes"].to_string().contains("unfinished");
        let is_all = |responses: &Vec<Value>| responses.len() >= count && responses.iter().all(is_whole);
        let responses = eventually("every response", || Some(self.tap.search("kind:response")).filter(is_all));
        let mut stored = Vec::new();
        for response in &responses {
            let http = &response["http"];
            let target = http["url"].as_str().unwrap().splitn(4, '/').last().unwrap();
            stored.push(format!("{}.0 /{target}", http["version"].as_str().unwrap()));
            assert!(!target.starts_with("large") || response["size"] == 200_000, "{}", response["notes"]);
        }
        let log = fs::read_to_string(self.tap.path("access.log")).unwrap();
        let mut served: Vec<&str> = log.lines().collect();
        stored.sort();
        served.sort_unstable();
        assert_eq!(stored, served);
        assert_eq!(stored.len(), count);
        assert_eq!(self.tap.search("name:tunnel or name:goaway or name:\"upstream failed\""), [] as [Value; 0]);
    }

    /// The hash of the key of the proxy's certificate for 127.0.0.1, by which Chromium is told to trust it.
    fn leaf_key_hash(&self) -> String {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(rustls::pki_types::pem::PemObject::from_pem_file(self.tap.path("certs/ca.pem")).unwrap()).unwrap();
        let config =
            super::offering(&crate::proxy::peers::client_config(roots, rustls::ALL_VERSIONS), &["h2", "http/1.1"]);
        let client =
            crate::proxy::End::dial(self.secure_url["https://".len()..].parse().unwrap()).secure(config, "127.0.0.1");
        assert_eq!(client.alpn, b"h2");
        let (_, leaf) = x509_parser::parse_x509_certificate(&client.leaf).unwrap();
        to_base64(&Sha256::digest(leaf.public_key().raw))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.nginx.kill();
        let _ = self.nginx.wait();
    }
}

/// Flags for a capture that only watches, and for one that edits, with the word that `/json` then has.
const MODES: [(&[&str], &str); 2] =
    [(&[], "Lantern"), (&["--rule", r#"name:/json .word => .word = "Edited""#], "Edited")];

#[test]
#[ignore = "needs nginx, curl and h2load"]
fn curl_and_h2load_work_with_every_request_stored() {
    for (flags, word) in MODES {
        let site = Site::start(flags);
        for (url, version) in [(&site.secure_url, "--http2"), (&site.plain_url, "--http2-prior-knowledge")] {
            let json = format!("{url}/json");
            let printed =
                site.run("curl", &["-sS", "--cacert", "certs/ca.pem", version, "-w", "%{http_version}", &json]);
            assert_eq!(printed, format!(r#"{{"word":"{word}"}}2"#));
            for (target, count) in [(json, "1000"), (format!("{url}/large"), "40")] {
                let report = site.run("h2load", &["-n", count, "-c", "4", "-m", "20", "-w", "16", "-W", "18", &target]);
                assert!(report.contains(&format!("{count} succeeded")), "{report}");
            }
        }
        site.assert_all_stored(2 * (1 + 1000 + 40));
    }
}

#[test]
#[ignore = "needs nginx and chromium"]
fn chromium_works_with_every_request_stored() {
    for (flags, word) in MODES {
        let site = Site::start(flags);
        let trust = format!("--ignore-certificate-errors-spki-list={}", site.leaf_key_hash());
        let page = format!("{}/page.html", site.secure_url);
        let mut arguments = crate::support::CHROMIUM_FLAGS.to_vec();
        arguments.extend([
            "--no-proxy-server",
            "--user-data-dir=chromium",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--virtual-time-budget=10000",
            &trust,
            "--dump-dom",
            &page,
        ]);
        if site.run("id", &["-u"]).trim() == "0" {
            arguments.push("--no-sandbox");
        }
        let dom = site.run("chromium", &arguments);
        assert!(dom.contains(&format!("<title>{word}</title>")), "{dom}");
        site.assert_all_stored(FILE_COUNT + 2);
    }
}
