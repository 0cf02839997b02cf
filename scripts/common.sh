# Helpers that the scripts source. Sourcing this file also changes to the project's root.
set -eu
[ -z "${LEEWAY_TEST_DATA:-}" ] || LEEWAY_TEST_DATA=$(cd "$LEEWAY_TEST_DATA" && pwd)
cd "$(dirname "$0")/.."

targets=
libraries="libc6-dev libprotobuf-c-dev libjansson-dev zlib1g-dev libhwloc-dev libjpeg-dev libpng-dev libexif-dev"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing. Other systems are left alone.
need_packages() {
    command -v dpkg-query >/dev/null || return 0
    missing=
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing$missing" >&2
    as_root apt-get update -qq
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

need_build_packages() {
    # shellcheck disable=SC2086
    need_packages gcc make cmake pkg-config protobuf-c-compiler $libraries
    # Older releases lack it, and only the fft op needs it.
    if apt-cache show libkissfft-dev >/dev/null 2>&1; then need_packages libkissfft-dev; fi
}

# need_python FOLDER PIP-ARGUMENTS...: makes a virtual environment, and installs the packages in it.
need_python() {
    need_packages python3 python3-venv
    [ -x "$1/bin/pip" ] || python3 -m venv "$1"
    pip=$1/bin/pip
    shift
    "$pip" install --quiet --disable-pip-version-check "$@"
}

# build FOLDER CMAKE-ARGUMENTS...: builds $targets, or everything. Prints the log only on failure.
build() {
    folder=$1
    shift
    echo "Building in $folder/" >&2
    mkdir -p "$folder"
    # shellcheck disable=SC2086
    { cmake -S . -B "$folder" "$@" && cmake --build "$folder" --parallel "$(nproc)" ${targets:+--target $targets}; } \
        >"$folder/build.log" 2>&1 || { cat "$folder/build.log" >&2; exit 1; }
}

# unpack_arm64 FOLDER PACKAGE...: Debian's arm64 packages and what they need, without adding an
# architecture to the system.
unpack_arm64() {
    into=$1
    shift
    [ ! -e "$into/unpacked" ] || return 0
    mkdir -p "$into/lists/partial" "$into/cache/archives/partial"
    private="-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=$(id -un) -o Debug::NoLocking=1"
    private="$private -o Dir::State::lists=$into/lists -o Dir::Cache=$into/cache -o Dir::State::status=/dev/null"
    # shellcheck disable=SC2086
    apt-get $private update && apt-get $private install -y --download-only --no-install-recommends "$@" >/dev/null
    for package in "$into"/cache/archives/*.deb; do dpkg -x "$package" "$into"; done
    find "$into" -type l -lname '/*' | while read -r link; do ln -sfn "$into$(readlink "$link")" "$link"; done
    touch "$into/unpacked"
}
