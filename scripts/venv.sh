# Sourced by the scripts beside it.

root=$(cd "$(dirname "$0")/.." && pwd)

find_python() {
    for python in python3 python python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    echo "Python 3.11 or newer is needed, and none was found on PATH." >&2
    exit 2
}

# use_venv NAME [EXTRAS]: puts .venv-NAME first on PATH, with this checkout installed in it.
use_venv() {
    venv="$root/.venv-$1"
    wanted=$(echo "$root" && cat "$root/pyproject.toml")
    if [ ! -x "$venv/bin/python" ] || [ "$wanted" != "$(cat "$venv/installed" 2>/dev/null)" ]; then
        find_python
        echo "Installing into $venv" >&2
        "$python" -m venv --clear "$venv" >&2
        (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --editable ".${2:-}") >&2
        printf '%s\n' "$wanted" >"$venv/installed"
    fi
    PATH="$venv/bin:$PATH"
}
