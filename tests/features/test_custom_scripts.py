import pytest

TOKENS = ["controller", "compute", "login", "login-front", "login-back", "nodeset-n", "nodeset-gpu"]


@pytest.fixture
def site(site):
    site.configure(hybrid=True)  # So that the bucket needs no config.
    site.cloud.attributes |= {"slurm_bucket_path": "gs://b/files", "slurm_login_group": "front"}
    site.root = site.folder / "custom"
    site.set(custom_scripts_dir=str(site.root))
    return site


def installed(site):
    return {str(path.relative_to(site.root)) for path in site.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("role", "folders"),
    [
        ("controller", {"controller.d", "prolog.d", "task_epilog.d"}),
        ("compute", {"compute.d", "nodeset.d/n", "prolog.d", "task_epilog.d"}),
        ("login", {"login.d", "login.d/front"}),
    ],
)
def test_each_role_gets_its_own_once(site, role, folders):
    site.cloud.attributes["slurm_instance_role"], site.host.name = role, "c-n-3"
    for token in [*TOKENS, "prolog", "task_epilog"]:
        site.cloud.storage.put(f"files/slurm-{token}-script-warm_up_sh", b"true\n")
    assert [site.run().status for _ in range(2)] == [0, 0]
    assert installed(site) == {f"{folder}/warm_up.sh" for folder in folders}
    assert {path.stat().st_mode & 0o777 for path in site.root.rglob("*")} == {0o755}
    assert (len(site.calls("objects.get")), len(site.calls("objects.list"))) == (len(folders), 2)


@pytest.mark.parametrize("composite", [False, True])
def test_a_changed_script_is_replaced_but_never_by_a_damaged_download(site, composite):
    name, path = "files/slurm-prolog-script-a_sh", site.root / "prolog.d/a.sh"
    site.cloud.storage.put(name, b"one", composite)
    site.run()
    site.cloud.storage.put(name, b"two", composite)
    site.cloud.storage.contents[name] = b"tw0"
    assert "arrived damaged" in site.run().err
    assert path.read_bytes() == b"one"
    site.cloud.storage.contents[name] = b"two"
    assert (site.run().status, path.read_bytes()) == (0, b"two")


def test_no_name_leads_outside_the_tree_or_stops_the_others(site):
    for name in ("../../evil_sh", "/etc/evil", "._", "", "a\nb", "plain", "a-script-b_sh"):
        site.cloud.storage.put(f"files/slurm-prolog-script-{name}", b"true\n")
    site.cloud.storage.put("files/slurm-epilog-script-x_sh", b"true\n")
    site.root.mkdir()
    (site.root / "epilog.d").symlink_to(site.folder)
    assert len(site.sync().json["errors"]) == 6
    assert installed(site) == {"prolog.d/plain", "prolog.d/a-script-b.sh"}
    assert not list(site.folder.glob("*.sh"))


def test_a_node_with_a_mounted_bucket_does_nothing(site):
    site.cloud.attributes |= {"slurm_instance_role": "compute", "slurm_bucket_mount": "true"}
    assert (site.run().status, site.cloud.calls) == (0, [])
