#!/bin/sh
# Publishes this version of hwlabel: the image for amd64 and arm64, and a chart that points at that image.
#
#   scripts/release.sh ghcr.io/OWNER [further flags for buildah build]
#
# It needs node, buildah and helm, the last two logged in to the registry. A registry on loopback is spoken to without TLS.
set -eu
registry=${1:?usage: scripts/release.sh REGISTRY [further flags for buildah build]}
shift
cd "$(dirname "$0")/.."
version=$(node -p 'require("./package.json").version')
image=$registry/hwlabel
case $registry in
  127.0.0.1:* | localhost:*) secure=false plain=true ;;
  *) secure=true plain=false ;;
esac
case $(uname -m) in
  aarch64 | arm64) here=linux/arm64 ;;
  *) here=linux/amd64 ;;
esac

list=localhost/hwlabel-release-$$
work=$(mktemp -d)
trap 'rm -rf "$work"; buildah manifest rm "$list" >/dev/null' EXIT
buildah manifest create "$list"
for platform in linux/amd64 linux/arm64; do
  # Older releases of Buildah do not set BUILDPLATFORM themselves.
  buildah build --tls-verify="$secure" --platform="$platform" --build-arg=BUILDPLATFORM="$here" --manifest="$list" "$@" .
done
buildah manifest push --all --tls-verify="$secure" "$list" "docker://$image:$version"

cp -R manifests/chart "$work/chart"
sed -e '/# A placeholder/d' -e "s|localhost/hwlabel|$image|" manifests/chart/values.yaml >"$work/chart/values.yaml"
helm package "$work/chart" --destination "$work"
helm push --plain-http="$plain" "$work/hwlabel-$version.tgz" "oci://$registry/charts"
