"""What an environment says of HTTP proxies, as the agents' own clients read it."""

from collections.abc import Mapping

from yarl import URL

_LOOPBACK = "127.0.0.1"


def named_for(url: URL, environment: Mapping[str, str]) -> str | None:
    """The proxy that a request to `url` is to go through, of whatever kind."""
    proxy = _setting(environment, url.scheme) or _setting(environment, "all")
    return proxy if proxy and not _is_exempt(url, environment) else None


def loopback_is_proxied(environment: Mapping[str, str]) -> bool:
    proxied = _setting(environment, "http") or _setting(environment, "all")
    return bool(proxied) and {"*", _LOOPBACK}.isdisjoint(_exempt_hosts(environment))


def exempting_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set for an agent, since a proxy cannot reach our loopback."""
    exempt = _setting(environment, "no")
    if exempt == "*" or not any(_setting(environment, scheme) for scheme in ("http", "https", "all")):
        return {}
    # Clients differ in which spelling they read first.
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, _LOOPBACK))))


def _is_exempt(url: URL, environment: Mapping[str, str]) -> bool:
    import urllib.request

    hosts = [host.removeprefix("*.") for host in _exempt_hosts(environment)]
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    return "*" in hosts or bool(bypass(f"{url.host}:{url.port}", {"no": ",".join(hosts)}))


def _exempt_hosts(environment: Mapping[str, str]) -> list[str]:
    return _setting(environment, "no").replace(",", " ").split()


def _setting(environment: Mapping[str, str], name: str) -> str:
    return environment.get(f"{name}_proxy") or environment.get(f"{name.upper()}_PROXY") or ""
