# shellcheck shell=bash
# Makes and activates the project's Python environment:  source scripts/environment.sh beam,dev
#
#   SHARDWRIGHT_VENV            where it lives (default: .venv in the project)
#   PYTHON                      the interpreter that makes it (default: python3)
#   SHARDWRIGHT_SKIP_INSTALL=1  use the environment as it is
#
# pip runs only when these extras, pyproject.toml or constraints.txt are new to the environment.
# Afterwards `python` is the environment's, and SHARDWRIGHT_ROOT is the project's folder.

_shardwright_make_venv() {
    local venv=$1 python=${PYTHON:-python3}
    if [ ! -f "$venv/pyvenv.cfg" ] && [ -n "$(ls -A "$venv" 2>/dev/null)" ]; then
        echo "$venv is not a Python environment. Set SHARDWRIGHT_VENV to a new folder." >&2
        return 1
    fi
    if ! "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null; then
        echo "$python is missing, or not Python 3.11 to 3.13. Set PYTHON to one that is." >&2
        return 1
    fi
    echo "Making a Python environment in $venv" >&2
    if ! "$python" -m venv "$venv" >&2; then
        echo "Cannot make $venv. On Debian and Ubuntu, install python3-venv first." >&2
        return 1
    fi
}

_shardwright_environment() {
    local extras=$1 root venv stamp wanted
    root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P) || return 1
    venv=${SHARDWRIGHT_VENV:-$root/.venv}
    case $venv in /*) ;; *) venv=$PWD/$venv ;; esac

    if [ "${SHARDWRIGHT_SKIP_INSTALL:-}" != 1 ]; then
        stamp=$venv/shardwright-${extras:-base}.stamp
        # An editable install points at the project, so moving either needs a new one.
        wanted=$({ echo "$root $venv"; cat "$root/pyproject.toml" "$root/constraints.txt"; } \
            2>/dev/null | cksum) || true
        if [ ! -x "$venv/bin/python" ] || [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
            "$venv/bin/python" -m pip --version >/dev/null 2>&1 \
                || _shardwright_make_venv "$venv" || return 1
            local install=(install --quiet --disable-pip-version-check)
            if [ -f "$root/constraints.txt" ]; then install+=(-c constraints.txt); fi
            echo "Installing shardwright${extras:+[$extras]}. The first time takes minutes." >&2
            (cd "$root" && "$venv/bin/python" -m pip "${install[@]}" -e ".${extras:+[$extras]}" >&2) \
                || return 1
            echo "$wanted" >"$stamp"
        fi
    elif [ ! -x "$venv/bin/python" ]; then
        echo "$venv has no Python. Unset SHARDWRIGHT_SKIP_INSTALL to have it made." >&2
        return 1
    fi
    export SHARDWRIGHT_ROOT=$root VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
    unset PYTHONHOME
}

_shardwright_environment "${1:-}"
