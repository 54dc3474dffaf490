#!/usr/bin/env bash
# Usage: scripts/install.sh PROGRAM...
#
# Installs each PROGRAM that is missing. As root it uses Debian's packages. Programs that Debian does not package, and
# installations without root, use conda-forge and go into .cache/conda. If neither is possible, it prints the command
# to run.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.cache/conda
PATH=$PATH:$prefix/bin:/usr/sbin
for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done

has_command() { command -v "$1" >/dev/null; }
can_use_apt() { [[ $EUID == 0 ]] && has_command apt-get; }

# Prints a program's Debian and conda-forge packages, with - for none.
get_packages() {
	case $1 in
	initdb) echo postgresql postgresql ;;
	rabbitmq-server | shellcheck) echo "$1" "$1" ;;
	pgbouncer | chromium | spin) echo "$1" - ;;
	promtool) echo prometheus - ;;
	helm) echo - kubernetes-helm ;;
	kube-apiserver) echo - kubernetes-server ;;
	etcd) echo - etcd ;;
	*) echo "install.sh: no package is known for $1" >&2 && return 2 ;;
	esac
}

# The tests start their own servers, so policy-rc.d stops Debian from starting the services.
install_debian() (
	policy=/usr/sbin/policy-rc.d
	if [[ ! -e $policy ]]; then
		trap 'rm -f "$policy"' EXIT
		printf '#!/bin/sh\nexit 101\n' >"$policy"
		chmod +x "$policy"
	fi
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
)

install_conda() {
	local subcommand=create
	if [[ -d $prefix/conda-meta ]]; then subcommand=install; fi
	micromamba "$subcommand" -q -y -p "$prefix" --override-channels -c conda-forge "$@"
}

# Debian ships promtool in the Prometheus server package. Extracting it does not require root.
unpack_promtool() (
	temp_directory=$(mktemp -d)
	trap 'rm -rf "$temp_directory"' EXIT
	cd "$temp_directory"
	apt-get download -qq prometheus
	dpkg-deb --extract ./*.deb .
	# micromamba rejects a prefix that has files but no conda-meta/history.
	mkdir -p "$prefix/bin" "$prefix/conda-meta"
	touch "$prefix/conda-meta/history"
	mv usr/bin/promtool "$prefix/bin/"
)

debian=() conda=() promtool='' missing_debian=() missing_conda=()
for program in "$@"; do
	packages=$(get_packages "$program")
	read -r debian_package conda_package <<<"$packages"
	if [[ $program == rabbitmq-server ]] && has_command micromamba; then
		# Debian 12 has RabbitMQ 3, whose quorum queues have no default delivery limit.
		if [[ ! -x $prefix/bin/$program ]]; then conda+=('rabbitmq-server>=4'); fi
	elif has_command "$program"; then
		continue
	elif [[ $program == promtool ]] && has_command apt-get; then
		promtool=required
	elif [[ $debian_package != - ]] && can_use_apt; then
		debian+=("$debian_package")
	elif [[ $conda_package != - ]] && has_command micromamba; then
		conda+=("$conda_package")
	elif [[ $debian_package != - ]]; then
		missing_debian+=("$debian_package")
	else
		missing_conda+=("$program")
	fi
done

if [[ -n ${missing_debian[*]-} ]]; then
	echo "Some programs are missing. On Debian, run: sudo apt-get install ${missing_debian[*]}" >&2
fi
if [[ -n ${missing_conda[*]-} ]]; then
	echo "Put ${missing_conda[*]} on PATH, or put micromamba there and run this again." >&2
fi
if [[ -n ${missing_debian[*]-}${missing_conda[*]-} ]]; then exit 1; fi

if [[ -n ${debian[*]-}$promtool ]] && can_use_apt; then apt-get update -qq; fi
if [[ -n ${debian[*]-} ]]; then
	echo "Installing from Debian: ${debian[*]}" >&2
	install_debian "${debian[@]}"
fi
if [[ -n ${conda[*]-} ]]; then
	echo "Installing from conda-forge into .cache/conda: ${conda[*]}" >&2
	install_conda "${conda[@]}"
fi
if [[ -n $promtool ]]; then
	echo "Unpacking Debian's promtool into .cache/conda" >&2
	unpack_promtool
fi
