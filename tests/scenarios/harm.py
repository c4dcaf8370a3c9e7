"""Upgrades that succeed and lose something."""

from support import objects as o

from scenarios import near_miss, warns

RANDOM = "{{ randAlphaNum 16 }}"
KEPT = (
    '{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}'
    "{{ if $old }}{{ $old.data.password | b64dec }}{{ else }}{{ randAlphaNum 16 }}{{ end }}"
)
USES_IT = o.needing("Secret", "login", "password")


@warns("deletes-data", "PersistentVolumeClaim/data", "resource-policy=keep")
def claim_is_dropped(c):
    c.install(o.claim(), o.config_map())
    c.upgrade_to(o.config_map())


@near_miss("deletes-data")
def dropped_claim_is_kept(c):
    c.install(
        o.annotated(o.claim(), {"helm.sh/resource-policy": "keep"}), o.config_map(), o.service()
    )
    c.upgrade_to(o.config_map())


@warns("deletes-data", "CustomResourceDefinition/widgets.{group}", "2 Widget objects")
def crd_moves_to_the_crds_folder(c):
    c.install(o.crd(c.group), o.config_map())
    c.until(lambda: c.api.request("GET", f"/apis/{c.group}/v1")[0] == 200)
    c.create(o.widget(c.group, name="a"))
    c.create(o.widget(c.group, name="b"))
    c.upgrade_to(o.config_map(), crds=[o.crd(c.group)])


@warns("deletes-data", "Namespace/{ns}-jobs", "1 PersistentVolumeClaim object")
def namespace_is_dropped(c):
    c.install(o.namespace(f"{c.ns}-jobs"), o.config_map())
    c.api.create(o.within(f"{c.ns}-jobs", o.claim()))
    c.upgrade_to(o.config_map())


@warns("regenerated-secret", "Secret/login", "password", "StatefulSet")
def password_is_random_on_each_render(c):
    c.install(o.secret(password=RANDOM), o.stateful_set(container=USES_IT))


@near_miss("regenerated-secret")
def password_is_looked_up(c):
    c.install(o.secret(password=KEPT), o.stateful_set(container=USES_IT))


@near_miss("regenerated-secret")
def random_password_has_no_volume(c):
    c.install(o.secret(password=RANDOM), o.deployment(container=USES_IT))


@near_miss("regenerated-secret")
def password_is_changed_on_purpose(c):
    c.install(o.secret(), o.stateful_set(container=USES_IT))
    c.upgrade_to(o.secret(password="second-password"), o.stateful_set(container=USES_IT))
