"""An MIT Kerberos KDC, and the properties with which HDFS and Hive authenticate against it."""

import os
import secrets
import shutil
import subprocess
import sys

from tests.support.servers.dependencies import install_conda_package
from tests.support.servers.server_process import (
    LOOPBACK_HOST,
    ServerProcess,
    find_free_port,
    is_port_listening,
)

REALM = "TOCSIN.TEST"
TICKET_LIFETIME_SECONDS = 10  # for the principal `tocsin`


class KerberosServer(ServerProcess):
    """A process started with `environment` uses this realm, and can import pykerberos."""

    def __init__(self, directory):
        port = find_free_port()
        prefix = install_conda_package("krb5").parent
        directory.mkdir(parents=True)
        self.keytab = directory / "tocsin.keytab"
        server_keytab = directory / "servers.keytab"
        library_path = _compile_pykerberos(prefix, directory / "library")
        conf_path = directory / "krb5.conf"
        conf_path.write_text(
            f"[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\nrdns = false\n"
            'dns_lookup_kdc = false\ndns_canonicalize_hostname = false\nqualify_shortname = ""\n'
            f"[domain_realm]\n{LOOPBACK_HOST} = {REALM}\n"
            f"[realms]\n{REALM} = {{\nkdc = {LOOPBACK_HOST}:{port}\n"
            f"kdc_listen = {LOOPBACK_HOST}:{port}\nkdc_tcp_listen = {LOOPBACK_HOST}:{port}\n"
            f"database_name = {directory}/principals\nkey_stash_file = {directory}/stash\n}}\n"
        )
        self.environment = os.environ | {
            **dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(conf_path)),
            "KRB5CCNAME": "MEMORY:tests",
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={conf_path}",
            "PYTHONPATH": os.pathsep.join(filter(None, (library_path, os.getenv("PYTHONPATH")))),
        }

        def find_executable(name):
            return shutil.which(name, path=f"{prefix}/sbin:{prefix}/bin")

        def run_admin_tool(name, *arguments):
            command = [find_executable(name), *map(str, arguments)]
            subprocess.run(command, env=self.environment, check=True, stdout=subprocess.DEVNULL)

        run_admin_tool("kdb5_util", "create", "-s", "-P", secrets.token_hex(8))
        lifetime_options = ("-maxlife", f"{TICKET_LIFETIME_SECONDS}s")
        principals = [(f"{name}/{LOOPBACK_HOST}", server_keytab, ()) for name in ("hive", "HTTP")]
        for name, keytab, options in [*principals, ("tocsin", self.keytab, lifetime_options)]:
            run_admin_tool("kadmin.local", "-p", "admin", "addprinc", "-randkey", *options, name)
            run_admin_tool("kadmin.local", "-p", "admin", "ktadd", "-k", keytab, name)
        # HDFS also runs as `hive`, which makes Hive the HDFS superuser.
        service = f"hive/{LOOPBACK_HOST}@{REALM}"
        http_service = f"HTTP/{LOOPBACK_HOST}@{REALM}"
        self.hadoop_properties = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.token.validity": TICKET_LIFETIME_SECONDS,
            "dfs.block.access.token.enable": "true",
            "dfs.permissions.enabled": "false",
            "ignore.secure.ports.for.testing": "true",
        }
        for node in ("dfs.namenode", "dfs.datanode"):
            self.hadoop_properties |= {
                f"{node}.kerberos.principal": service,
                f"{node}.keytab.file": server_keytab,
            }
        for kind in ("hadoop.http", "dfs.web"):
            self.hadoop_properties |= _build_login_properties(
                f"{kind}.authentication", http_service, server_keytab
            )
        self.hive_properties = {"hive.server2.authentication": "KERBEROS"}
        self.hive_properties |= _build_login_properties(
            "hive.server2.authentication", service, server_keytab
        )
        command = [find_executable("krb5kdc"), "-n"]
        super().__init__(directory, command, lambda: is_port_listening(port), env=self.environment)


def _compile_pykerberos(prefix, directory):
    """Build pykerberos against the Kerberos in `prefix`, and install it into `directory`."""
    flags = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "CPPFLAGS": f"-I{prefix}/include",
        "LDFLAGS": f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib",
    }
    pip_install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir"]
    command = [*pip_install, "--target", directory, "pykerberos"]
    subprocess.run(command, env=os.environ | flags, check=True)
    return str(directory)


def _build_login_properties(prefix, principal, keytab):
    return {f"{prefix}.kerberos.principal": principal, f"{prefix}.kerberos.keytab": keytab}
