"""Fills in the site's own templates for slurm.conf and slurmdbd.conf."""

import re
from collections.abc import Mapping
from string import Formatter

from slurmsync.errors import UsageError
from slurmsync.features.reconfigure.render.facts import Facts
from slurmsync.features.reconfigure.render.spec import Controllers, SlurmSpec, Template
from slurmsync.model import harmless
from slurmsync.model.words import printable

# A nested placeholder would put its value in an error, and a vast width would use up the memory.
_UNSAFE_FORMAT = re.compile(r"{|\d{4}")


def template(origin: str, text: str) -> Template:
    """With plain line ends, whichever editor saved it."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).strip()
    return Template(origin, text + "\n" if text else "")


def fill(template: Template, values: Mapping[str, str]) -> str:
    """As str.format, but a placeholder is a bare name: no attribute, index or position."""
    filled = []
    for number, line in enumerate(template.text.split("\n"), 1):
        try:
            filled.append(_fill_line(line, values))
        except _BadPlaceholder as error:
            place = harmless.place_of(template.origin, number, line)
            raise UsageError(f"{place}: {error} (write a brace as {{{{ or }}}})") from None
    return "\n".join(filled)


class _BadPlaceholder(Exception):
    """In words that may be shown. Python's own quote the line, which may hold a password."""


def _fill_line(line: str, values: Mapping[str, str]) -> str:
    try:
        fields = list(Formatter().parse(line))
    except ValueError:
        raise _BadPlaceholder("expected '}' for each '{', around a placeholder") from None
    for _, name, spec, _ in fields:
        if name is not None and name not in values:
            is_harmless = f"{{{name}}}" in harmless.conf_line(line)
            shown = printable(name[:60]) if is_harmless else harmless.HIDDEN
            known = ", ".join(sorted(values))
            raise _BadPlaceholder(f"unknown placeholder {{{shown}}}, expected one of {known}")
        if spec and _UNSAFE_FORMAT.search(spec):
            raise _BadPlaceholder(f"the format of {{{name}}} is nested or too wide")
    try:
        return line.format_map(values)
    except ValueError:
        raise _BadPlaceholder("a placeholder has a wrong format after its : or !") from None


def slurm_conf(spec: SlurmSpec, facts: Facts) -> str:
    controllers = spec.controllers
    address = controllers.address or facts.full_name
    values = _common(spec) | {
        "name": spec.name,
        "control_addr": address,
        "control_host_port": controllers.port,
        "scripts": facts.programs.scripts_dir,
        "mpi_default": "pmi2" if spec.open_mpi else "none",
    }
    if spec.split:
        values |= {
            "slurmctld_hosts": _slurmctld_hosts(controllers, facts.addresses),
            "accounting_storage_host": address if controllers.has_attachment else controllers.host,
            "accounting_storage_backup_host": _accounting_backup(controllers, facts.addresses),
        }
    return fill(spec.slurm_conf, values)


def slurmdbd_conf(spec: SlurmSpec, facts: Facts) -> str:
    controllers, database = spec.controllers, facts.database
    values = _common(spec) | {
        "db_name": database.name,
        "db_user": database.user,
        "db_pass": database.password or '""',
        "db_host": database.host,
        "db_port": database.port,
    }
    if spec.split:
        backup = f"\nDbdBackupHost={controllers.backup}" if controllers.backup else ""
        values["dbd_host_str"] = f"DbdHost={controllers.host}{backup}"
    return fill(spec.slurmdbd_conf, values)


def _common(spec: SlurmSpec) -> dict[str, str]:
    values = {
        "control_host": spec.controllers.host,
        "slurmlog": "/var/log/slurm",
        "state_save": "/var/spool/slurm",
    }
    if spec.split:
        values["auth_key"] = "slurm" if spec.slurm_auth else "munge"
    return values


def _slurmctld_hosts(controllers: Controllers, dns: Mapping[str, str]) -> str:
    host, backup = controllers.host, controllers.backup
    addresses = {host: dns.get(host) or controllers.address or host}
    if backup:
        addresses[backup] = _backup_address(controllers, dns)
    return "\n".join(f"SlurmctldHost={name}({address})" for name, address in addresses.items())


def _accounting_backup(controllers: Controllers, dns: Mapping[str, str]) -> str:
    by_address = controllers.has_attachment
    backup = _backup_address(controllers, dns) if by_address else controllers.backup
    host = controllers.accounting_backup or backup
    return f"AccountingStorageBackupHost={host}" if host else ""


def _backup_address(controllers: Controllers, dns: Mapping[str, str]) -> str:
    return controllers.backup_address or dns.get(controllers.backup) or controllers.backup
