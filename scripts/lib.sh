# shellcheck shell=bash
# What the scripts share: where downloads go, and starting and stopping a server.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${DROPGATE_CACHE:-$root/target/tools}
mkdir -p "$cache"

# Prints the comment at the top of the calling script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

listens() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

require_free() {
  if listens "$1"; then
    echo "port $1 is taken already" >&2
    exit 1
  fi
}

# Installs the system's part of what tests need where it can, and otherwise names it.
system_packages() {
  local missing=() need
  for need in cc:gcc c++:g++ make:make ps:procps javac:default-jdk-headless mvn:maven jq:jq node:nodejs npm:npm \
    pkg-config:pkg-config openssl:openssl git:git chromium:chromium promtool:prometheus docker-compose:docker-compose \
    kcat:kcat; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
  done
  pkg-config --exists openssl 2>/dev/null || missing+=(libssl-dev)
  python3 -c 'import ensurepip, venv' 2>/dev/null || missing+=(python3-venv)
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "install these first (Debian's names): ${missing[*]}" >&2
    exit 1
  fi
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# maven_libs POM FOLDER [OPTION...]: fetches the POM's dependencies, unless the folder holds them already.
maven_libs() {
  cmp -s "$1" "$2/pom.xml" && return
  rm -rf "$2"
  mvn -q -B -f "$1" dependency:copy-dependencies "-DoutputDirectory=$2" "${@:3}" >&2
  cp "$1" "$2/pom.xml"
}

# conda_packages FOLDER PACKAGE...: makes the folder hold these packages of conda-forge. It needs micromamba.
conda_packages() {
  [ "$(cat "$1/packages.txt" 2>/dev/null)" = "${*:2}" ] && return
  rm -rf "$1"
  micromamba create -q -y -p "$1" -c conda-forge "${@:2}" >&2
  echo "${*:2}" >"$1/packages.txt"
}

# python_env: makes $cache/venv hold scripts/requirements.txt.
python_env() {
  cmp -s "$root/scripts/requirements.txt" "$cache/venv/requirements.txt" && return
  python3 -m venv --clear "$cache/venv"
  "$cache/venv/bin/pip" install -q -r "$root/scripts/requirements.txt" >&2
  cp "$root/scripts/requirements.txt" "$cache/venv/requirements.txt"
}

# typescript_env: makes $cache/node hold the TypeScript compiler, and axe-core for the tests of the console.
typescript_env() {
  local packages=(typescript@7.1.2 axe-core@4.14.2)
  [ "$(cat "$cache/node/packages.txt" 2>/dev/null)" = "${packages[*]}" ] && return
  npm install --silent --no-audit --no-fund --prefix "$cache/node" "${packages[@]}" >&2
  echo "${packages[*]}" >"$cache/node/packages.txt"
}

# python_package PROFILE: builds the Python package with that Cargo profile, and installs it in $cache/venv.
python_package() {
  PATH=$cache/venv/bin:$PATH MATURIN_PEP517_ARGS="--profile $1 --locked" \
    pip install -q --no-build-isolation --no-deps --force-reinstall "$root/python" >&2
}

# launch STATE PORT java ARGUMENT...: runs it in the background, and returns once it listens on the port.
launch() {
  local state=$1 port=$2
  shift 2
  nohup "$1" "-Ddropgate.state=$state" "${@:2}" >"$state.log" 2>&1 </dev/null &
  echo $! >"$state.pid"
  for _ in $(seq 1200); do
    listens "$port" && return
    # `runs` would be false too in the moment before the child has become Java.
    kill -0 $! 2>/dev/null || break
    sleep 0.1
  done
  cat "$state.log" >&2
  halt "$state" KILL
  exit 1
}

# The marker on the command line tells our server from a later process with the same id.
runs() { [ -f "$1.pid" ] && [[ $(ps -ww -o args= -p "$(cat "$1.pid")") == *"-Ddropgate.state=$1 "* ]]; }

# halt STATE SIGNAL
halt() {
  if runs "$1"; then
    kill "-$2" "$(cat "$1.pid")"
    while ps -o stat= -p "$(cat "$1.pid")" | grep -qv '^Z *$'; do sleep 0.05; done
  fi
  rm -f "$1.pid"
}
