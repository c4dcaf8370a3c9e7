"""Objects that are invalid, alone or together, and the namespaces that they go to."""

import zlib

from support import objects as o

from leadline.model.objects import merged
from scenarios import blocks, near_miss, warns

TWO_OF_A_NAME = {"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]}


def _node_port(c):
    return 30_100 + zlib.crc32(c.ns.encode()) % 2000


def _free_later(c, *names):
    for name in names:
        c.callback(c.api.delete, "v1", "Service", name, c.ns)


@blocks("invalid-object", "Service/web", "spec.ports[0].port", "templates/service.yaml")
def port_is_out_of_range(c):
    c.first_install(o.service(port=70_000))


@blocks("invalid-object", "Deployment/web")
def number_where_a_string_belongs(c):
    c.install(o.deployment())
    c.upgrade_to(o.deployment(container={"env": [{"name": "PORT", "value": 80}]}))


@blocks("invalid-object", "ConfigMap/immutable")
def invalid_object_is_called_immutable(c):
    c.install(o.config_map("immutable"))
    c.upgrade_to(o.labelled(o.config_map("immutable"), tier="not immutable at all"))


@warns("invalid-object", "Deployment/web", "replica", helm=("3", "3.9"))
@blocks("invalid-object", "Deployment/web", "replica", helm="4")
@blocks("invalid-object", "Deployment/web", "replica", helm="3.19", kubernetes="1.21")
def unknown_field(c):
    c.first_install(o.deployment(spec={"replica": 2}))


@blocks("invalid-object", "Deployment/web", helm="4")
@near_miss("invalid-object", helm="3")
def variable_is_set_twice(c):
    c.first_install(o.deployment(container=TWO_OF_A_NAME))


@blocks("node-port-clash", "Service/b")
def two_services_want_one_port(c):
    _free_later(c, "a", "b")
    c.install(o.config_map())
    c.upgrade_to(o.service("a", _node_port(c)), o.service("b", _node_port(c)))


@near_miss("node-port-clash invalid-object")
def port_moves_to_a_later_service(c):
    _free_later(c, "a", "b")
    c.install(o.service("a", _node_port(c)))
    c.upgrade_to(o.service("a", _node_port(c) + 1), o.service("b", _node_port(c)))


@blocks("invalid-object", "Service/b", "already allocated")
def port_is_freed_too_late(c):
    _free_later(c, "a", "b")
    c.install(o.service("a", _node_port(c)))
    c.upgrade_to(o.service("b", _node_port(c)))


@blocks("rendered-twice", "ConfigMap/settings", helm="3")
@warns("rendered-twice", "ConfigMap/settings", helm="4")
def object_is_installed_twice(c):
    c.first_install(o.config_map(), o.config_map(mode="b"))


@blocks("rendered-twice invalid-object", "ConfigMap/settings", helm="3")
def new_object_comes_twice_and_hides_another(c):
    c.install(o.secret())
    c.upgrade_to(o.config_map(), o.config_map(mode="b"), o.service(port=70_000))


@blocks("rendered-twice", "Deployment/web")
def copies_differ_in_an_immutable_field(c):
    c.install(o.secret())
    c.upgrade_to(o.deployment(), o.deployment(labels={"tier": "front"}))


@near_miss("rendered-twice")
def one_name_for_two_kinds(c):
    c.first_install(o.config_map("web"), o.service("web"))


@blocks("namespace-missing", "Namespace/{ns}-new", "--create-namespace")
def release_namespace_is_missing(c):
    c.first_install(o.config_map(), flags=["-n", f"{c.ns}-new"])


@blocks("namespace-missing invalid-object", "Namespace/{ns}-new")
def another_namespace_is_missing_and_hides_a_bad_object(c):
    c.first_install(o.within(f"{c.ns}-new", o.service(port=70_000)))


@near_miss("namespace-missing")
@near_miss("namespace-missing", helm="3.9")
def namespace_is_created_with_everything_in_it(c):
    c.first_install(
        o.hook(o.service_account(), weight="-1"),
        o.hook(o.job(serviceAccountName="runner")),
        o.deployment(),
        o.widget(c.group),
        crds=[o.crd(c.group)],
        flags=["-n", f"{c.ns}-new", "--create-namespace"],
    )


@near_miss("namespace-missing namespace-terminating")
def chart_brings_a_namespace(c):
    other = f"{c.ns}-new"
    c.first_install(
        o.namespace(other), o.within(other, o.config_map()), flags=["--create-namespace"]
    )


@blocks("invalid-object", "Service/web")
def invalid_object_in_a_namespace_to_come(c):
    c.first_install(o.service(port=70_000), flags=["-n", f"{c.ns}-new", "--create-namespace"])


@blocks("namespace-terminating", "Namespace/{ns}")
def namespace_is_being_deleted(c):
    c.create(merged(o.config_map("guard"), {"metadata": {"finalizers": ["example.com/guard"]}}))
    c.api.delete("v1", "Namespace", c.ns)
    c.callback(c.patch, o.config_map("guard"), {"metadata": {"finalizers": None}})
    c.first_install(o.config_map())
