name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        node: ["20", "24"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - run: npm test

  # The system tests, with hotplug and a real kubelet in QEMU. The guest is built from Debian 12's packages.
  guest:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: docker.io/library/node:24-bookworm
      # For network namespaces, device nodes and Buildah's chroot.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build earlier releases.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  image:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag localhost/hwlabel .
      - name: Scan, and load the native modules
        run: |
          docker run --rm --read-only --cap-drop ALL localhost/hwlabel scan
          docker run --rm --workdir /app --entrypoint node localhost/hwlabel -e 'require("koffi"); require("usb")'

  publish:
    if: github.ref_type == 'tag'
    needs: [test, guest, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Name the release
        run: |
          version=$(jq -r .version package.json)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::the tag $GITHUB_REF_NAME does not match package.json's version $version"
            exit 1
          fi
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - uses: azure/setup-helm@v4
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          buildah login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish the image and the chart
        run: scripts/release.sh "$REGISTRY" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
