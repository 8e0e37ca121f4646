name: Release

# A tag such as v0.1.0 drafts a release. A run by hand only builds.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # With the C runtime linked in, so that it starts on a Windows without Visual C++.
          - { os: windows-latest, target: x86_64-pc-windows-msvc, flags: -C target-feature=+crt-static }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin, cross: true }
          # In an image of Ubuntu 22.04, so that the binary runs on glibc 2.35 and later whatever the runner has.
          - { os: ubuntu-latest, container: "buildpack-deps:jammy", target: x86_64-unknown-linux-gnu }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
      RUSTFLAGS: ${{ matrix.flags }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install rustup
        if: matrix.container
        run: |
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --target "$TARGET" --no-self-update
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep -F "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml | grep '^version'
      - name: Build
        run: cargo +stable build --release --locked --target "$TARGET"
      - name: Play the demo
        if: ${{ !matrix.cross }}
        run: '"target/$TARGET/release/shadowtap" demo --headless --store "$RUNNER_TEMP/store" --certs "$RUNNER_TEMP/certs"'
      - name: Pack
        run: |
          name="shadowtap-$TARGET"
          mkdir "$name" dist
          cp -R README.md LICENSE-APACHE LICENSE-MIT docs examples "$name"
          if [ "$RUNNER_OS" = Windows ]; then
            cp "target/$TARGET/release/shadowtap.exe" "$name"
            7z a "dist/$name.zip" "$name"
          else
            cp "target/$TARGET/release/shadowtap" "$name"
            tar czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum shadowtap-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes shadowtap-* SHA256SUMS
