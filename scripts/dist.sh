#!/usr/bin/env bash
# Usage: [VERSION=v1.2.3] scripts/dist.sh OUTPUT_DIRECTORY OS/ARCH...
#
# Writes a release into OUTPUT_DIRECTORY: an archive for each platform, one OCI image for the Linux platforms, the
# chart, and SHA256SUMS.
set -euo pipefail

if (($# < 2)); then
	echo "Usage: [VERSION=v1.2.3] $0 OUTPUT_DIRECTORY OS/ARCH..." >&2
	exit 2
fi
mkdir -p "$1"
output_directory=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0-g$(git describe --always --dirty)")}
version_number=${version#v}
if [[ ! $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
	echo "The version must look like v1.2.3 or v1.2.3-rc.1, not '$version'. Set VERSION." >&2
	exit 2
fi

scripts/install.sh helm
PATH=$PATH:$PWD/.cache/conda/bin
export CGO_ENABLED=0

temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
mkdir "$temp_directory/release" "$temp_directory/completions"

build_binary() { go build -ldflags "-s -w -X github.com/ehbilling/ehbilling/internal/cli.version=$version" -o "$1" ./cmd/ehbilling; }

build_binary "$temp_directory/ehbilling"
"$temp_directory/ehbilling" completion bash >"$temp_directory/completions/ehbilling.bash"
"$temp_directory/ehbilling" completion zsh >"$temp_directory/completions/_ehbilling"
"$temp_directory/ehbilling" completion fish >"$temp_directory/completions/ehbilling.fish"

image_binaries=()
for platform in "$@"; do
	echo "Building $version for $platform" >&2
	os=${platform%/*} arch=${platform#*/}
	name=ehbilling_${version_number}_${os}_$arch
	GOOS=$os GOARCH=$arch build_binary "$temp_directory/$name/ehbilling"
	cp -R "$temp_directory/completions" "$temp_directory/$name/"
	find . -maxdepth 1 \( -name README.md -o -name LICENSE \) -exec cp {} "$temp_directory/$name/" \;
	tar -C "$temp_directory" --owner=0 --group=0 -czf "$temp_directory/release/$name.tar.gz" "$name"
	if [[ $os == linux ]]; then image_binaries+=("$arch=$temp_directory/$name/ehbilling"); fi
done

if [[ -n ${image_binaries[*]-} ]]; then
	go -C tools run ./image "$temp_directory/image" "$version_number" "${image_binaries[@]}"
	tar -C "$temp_directory/image" --owner=0 --group=0 -cf "$temp_directory/release/ehbilling_${version_number}_oci.tar" oci-layout index.json blobs
fi
helm package charts/ehbilling --version "$version_number" --app-version "$version_number" --destination "$temp_directory/release" >/dev/null

(cd "$temp_directory/release" && shasum -a 256 ehbilling* >SHA256SUMS)
mv "$temp_directory"/release/* "$output_directory/"
cat "$output_directory/SHA256SUMS"
