#!/usr/bin/env bash
# Runs each fuzz target for SECONDS (180 by default), starting from the demo's traffic. Needs cargo-fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-180}
corpus=fuzz/corpus
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

if [ ! -d $corpus ]; then
  mkdir -p $corpus/{import,payload,profile,store,stream,typed}
  tap() { cargo run --quiet --release -- --store "$scratch/store" --certs "$scratch/certs" "$@"; }
  tap demo --quiet
  for format in har ndjson openverse-tsv svsim; do
    tap export 'id:<90' --format $format --out "$scratch/$format"
  done
  cp "$scratch"/{har,ndjson,openverse-tsv} $corpus/import
  find "$scratch/svsim" -type f -exec cp {} $corpus/import \;
  cp "$scratch"/store/sessions/*/*.blocks $corpus/store
  for id in 1 2 60 61; do tap show $id --raw >$corpus/payload/$id; done
  for game in galaxy_life triton; do sed 's/^name = .*/name = "own"/' src/games/$game/profile.toml >$corpus/profile/$game; done
  printf 'POST /a HTTP/1.1\r\nSID: 1\r\nPARAM: 1\r\nContent-Length: 2\r\n\r\n{}~~HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n' >$corpus/stream/http
  printf 'GET /?EIO=4 HTTP/1.1\r\nUpgrade: websocket\r\n\r\n~~HTTP/1.1 101 OK\r\n\r\n\x81\x0c451-1["msg"]\x82\x02\x04\xa0~~\x81\x06431[1]' >$corpus/stream/socket
  printf 'POST /?EIO=3&transport=polling HTTP/1.1\r\nContent-Length: 9\r\n\r\n7:42["a"]' >$corpus/stream/polling
  printf '\x27\x74\0\0\x04\0\0abcd~~\x4e\x84\0\0\x04\0\0\0\0\0\0' >$corpus/stream/supercell
  printf '%s' '(name:na* or ..b>=5) not /x+/ ~b "進化" => delay 1s' >$corpus/typed/query
  printf '127.0.0.1 game.test # note\r\n' >$corpus/typed/hosts
fi

cp Cargo.lock fuzz/.crate
# There is no unsafe code for a sanitizer to watch, and without one cargo-fuzz runs on stable Rust.
cargo fuzz list --fuzz-dir fuzz/.crate |
  xargs -P 2 -I{} cargo fuzz run --fuzz-dir fuzz/.crate --sanitizer none -O -a --codegen-units 16 {} $corpus/{} -- \
    -max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 -max_len=32768 -verbosity=0 -print_final_stats=1
