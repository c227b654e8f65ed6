"""What `--allow-packages` opens: the indexes that this user's pip, uv, npm, cargo and go are set up to use.

Only the environment and the user's and the system's files count. A workspace's own `.npmrc` could name any host.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness_plugin_files.paths import inside
from harness_plugin_files.programs import find_program
from harness_plugin_web.addresses import host_and_port, place_of

PYPI, CRATES = ("pypi.org", "files.pythonhosted.org"), ("index.crates.io", "static.crates.io")
CACHES = {
    "pip": "PIP_CACHE_DIR",
    "uv": "UV_CACHE_DIR",
    "npm": "npm_config_cache",
    "yarn": "YARN_CACHE_FOLDER",
    "cargo": "CARGO_HOME",
    "go": "GOPATH",
    "go-modules": "GOMODCACHE",
}
"""The name of each cache's folder, and the variable that leads there."""
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CREDENTIAL = re.compile(
    r"auth|token|passw|secret|credential|username|client.cert|(^|[\W_])key(file)?\b", re.IGNORECASE
)
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]+@")
_URL = re.compile(r"""(?:https?|file)://[^\s"',|]+""")
_PATH = re.compile(r"""(?:^|(?<=[\s"']))~?/[^\s"',]+""")
_SETTING = re.compile(r"""\s*["']?([^\s=:"']+(?::registry)?)["']?\s*[=:](.*)""")


@dataclass(frozen=True)
class Manager:
    """How one package manager is configured. The patterns match a key in a file, or a variable, in lower case."""

    variables: str
    """Those to pass on."""
    indexes: str
    """Settings that hold URLs, or folders of packages."""
    replacing: str
    """Of those, the ones that take the place of `defaults`."""
    defaults: tuple[str, ...]
    certificates: str = "(?!)"


MANAGERS = {
    "pip": Manager(
        r"pip_(.*index_url|find_links|trusted_host|cert|config_file)",
        r".*(index.url|find.links)",
        r"(pip_)?index.url",
        PYPI,
        r"(pip_)?cert",
    ),
    "uv": Manager(
        r"uv_(.*index|.*index_url|index_strategy|find_links|native_tls|system_certs|insecure_host|config_file)",
        r"url|.*(index|index.url|find.links)",
        r"(uv_)?(index.url|default_index)",
        PYPI,
    ),
    "npm": Manager(
        r"(npm_config|yarn|corepack_npm)_(.*registry|cafile|userconfig|strict_ssl)",
        r".*registry",
        r"(npm_config_)?registry",
        ("registry.npmjs.org", "registry.yarnpkg.com"),
        r".*cafile",
    ),
    "cargo": Manager(r"cargo_(registries_.*_index|http_cainfo)", r".*index|.*registry", r"(?!)", CRATES, r".*cainfo"),
    "go": Manager(r"go(proxy|sumdb|nosumdb|private|noproxy)", r"goproxy|gosumdb", r"goproxy", ("proxy.golang.org",)),
}


@dataclass
class Packages:
    """What a sandbox needs for installing packages. None of it holds a credential."""

    hosts: list[str] = field(default_factory=list)
    """Each with its port."""
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    """The managers' configuration files, by path."""
    readable: list[str] = field(default_factory=list)
    """Certificates, and folders of packages."""


def find_packages(workspace: str) -> Packages:
    """Read this user's set-up. This blocks."""
    found = Packages()
    for name, manager in MANAGERS.items():
        variables = {
            key: _USER_IN_URL.sub("", value)
            for key, value in os.environ.items()
            if re.fullmatch(manager.variables, key.lower())
        }
        found.variables |= variables
        settings = [(key.lower(), value) for key, value in variables.items()]
        for path in _configuration_files(name, workspace):
            lines = list(_without_credentials(Path(path).read_text(errors="replace")))
            found.files[path] = "".join(f"{line}\n" for _, _, line in lines).encode()
            settings += [(key, value) for key, value, _ in lines]
        if not any(re.fullmatch(manager.replacing, key) and _URL.search(value) for key, value in settings):
            found.hosts += [f"{host}:443" for host in manager.defaults]
        for key, value in settings:
            if re.fullmatch(manager.indexes, key):
                _add_indexes(found, value)
            elif re.fullmatch(manager.certificates, key):
                found.readable.append(os.path.expanduser(value.strip(" \"'")))
    found.hosts.append("sum.golang.org:443")
    found.readable += [os.environ[name] for name in CERTIFICATE_VARIABLES if name in os.environ]
    found.hosts = list(dict.fromkeys(found.hosts))
    found.readable = [path for path in dict.fromkeys(found.readable) if os.path.isabs(path) and os.path.exists(path)]
    return found


def cargo_home() -> str:
    """Where cargo keeps its configuration and downloads."""
    return os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")


def _add_indexes(found: Packages, value: str) -> None:
    found.readable += map(os.path.expanduser, _PATH.findall(value))
    for url in _URL.findall(value):
        if url.startswith("file:"):
            # An index in a folder called `simple` links to files beside that folder.
            folder = unquote(urlsplit(url).path).rstrip("/")
            found.readable += [folder, *([f"{os.path.dirname(folder)}/packages"] * folder.endswith("/simple"))]
            continue
        with suppress(ValueError):
            host, port = place_of(url)
            if re.fullmatch(r"[\w.:-]+", host):  # Not one that holds a variable.
                found.hosts.append(host_and_port(host, port))
                found.hosts += [f"{each}:443" for group in (PYPI, CRATES) if host == group[0] for each in group]


def _configuration_files(manager: str, workspace: str) -> list[str]:
    home, named = os.path.expanduser("~"), {key.lower(): value for key, value in os.environ.items()}
    config, mac = named.get("xdg_config_home") or f"{home}/.config", f"{home}/Library/Application Support"
    node = find_program("node", workspace) if manager == "npm" else None
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(node))) if node else "/usr/local"
    places = {
        "pip": [f"{top}/pip.conf" for top in ("/etc", "/etc/xdg/pip", f"{home}/.pip", f"{config}/pip", f"{mac}/pip")],
        "uv": ["/etc/uv/uv.toml", f"{config}/uv/uv.toml"],
        "npm": ["/etc/npmrc", f"{prefix}/etc/npmrc", named.get("npm_config_userconfig", f"{home}/.npmrc")],
        "cargo": [f"{cargo_home()}/config.toml", f"{cargo_home()}/config"],
        "go": [f"{config}/go/env", f"{mac}/go/env"],
    }[manager]
    places.append(named.get(f"{manager}_config_file", ""))
    usable = [path for path in places if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.R_OK)]
    return [path for path in usable if not (inside(path, workspace) or inside(os.path.realpath(path), workspace))]


def _without_credentials(text: str) -> Iterator[tuple[str, str, str]]:
    """The lines of an INI or TOML file that are safe to show, each after the key that it belongs to and its value."""
    key = ""
    for line in _USER_IN_URL.sub("", text).splitlines():
        if line.lstrip().startswith(("#", ";")):
            continue
        value, is_continued = line, bool(re.match(r"""\s*["']?[\w+]+://""", line))
        if line.startswith("["):
            key = ""
        elif not is_continued and (setting := _SETTING.fullmatch(line)):
            key, value = setting[1].lower(), setting[2]
        # The sandbox has a proxy and caches of its own.
        is_replaced = re.fullmatch(r"(https?.)?proxy|no.?proxy|cache(.dir)?", key)
        names = re.findall(r"([\w./:@-]+)[\"']?\s*=", _URL.sub("", line))
        is_credential = key.startswith("//") or any(map(_CREDENTIAL.search, [key, *names]))
        if not is_replaced and not is_credential:
            yield key, value, line
