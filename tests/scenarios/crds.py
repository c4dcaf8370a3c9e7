"""Custom resources and their definitions."""

from support import objects as o

from scenarios import blocks, near_miss, warns

COLOUR = {"colour": {"type": "string"}}


@blocks("missing-crd", "Widget/main", '"manual"')
def crd_is_nowhere(c):
    c.first_install(o.widget(c.group))


@blocks("missing-crd", "Widget/main", '"safe"', "modelled")
@blocks("missing-crd", "Widget/main", helm="3.9")
def crd_is_new_in_the_crds_folder(c):
    c.install(o.config_map())
    c.upgrade_to(o.widget(c.group), crds=[o.crd(c.group)])


@blocks("missing-crd", "Widget/main", "templates/customresourcedefinition.yaml")
def crd_is_in_the_same_manifest(c):
    c.first_install(o.crd(c.group), o.widget(c.group))


@blocks("missing-crd", "Widget/main")
def hook_needs_a_missing_crd(c):
    c.first_install(o.config_map(), o.hook(o.widget(c.group), "post-install"))


@near_miss("missing-crd new-crd-schema")
def install_brings_the_crd(c):
    size = {"type": "integer", "default": 3}
    crd = o.crd(c.group, required=["size"], size=size, **COLOUR)
    c.first_install(o.widget(c.group, colour="red"), crds=[crd])


@near_miss("missing-crd", kubernetes="1.21", helm=("3.9", "3", "4"))
def install_brings_the_crd_to_an_old_cluster(c):
    c.first_install(o.widget(c.group), crds=[o.crd(c.group)])


@blocks("new-crd-schema", "Widget/main", "spec.size")
def install_brings_a_crd_that_refuses_the_object(c):
    c.first_install(o.widget(c.group, size="large"), crds=[o.crd(c.group)])


@blocks("new-crd-schema", "Widget/other", "spec.size")
def templated_crd_gets_stricter(c):
    c.install(o.crd(c.group))
    stricter = o.crd(c.group, size={"type": "integer", "maximum": 5})
    c.upgrade_to(
        stricter,
        o.hook(o.job(), "post-upgrade", weight="-1"),
        o.hook(o.widget(c.group, name="other", size=9), "post-upgrade"),
    )


@near_miss("new-crd-schema stale-crd pruned-fields")
def templated_crd_gains_what_the_object_uses(c):
    c.install(o.crd(c.group, size={"type": "integer", "maximum": 5}))
    later = o.hook(o.widget(c.group, size=9, colour="red"), "post-upgrade")
    c.upgrade_to(o.crd(c.group, **COLOUR), o.hook(o.job(), "post-upgrade", weight="-1"), later)


@blocks("stale-crd", "Widget/main", '"disruptive"')
def crds_folder_allows_a_new_value(c):
    c.install(o.widget(c.group), crds=[o.crd(c.group, size={"type": "integer", "enum": [1]})])
    c.upgrade_to(o.widget(c.group, size=2), crds=[o.crd(c.group)])


@blocks("stale-crd", "Widget/main", "v2")
def crds_folder_has_a_new_version(c):
    c.install(o.widget(c.group), crds=[o.crd(c.group)])
    c.upgrade_to(o.widget(c.group, "v2"), crds=[o.crd(c.group, ("v1", "v2"))])


@warns("pruned-fields", "Widget/main", "spec.colour", helm="3")
@blocks("stale-crd", "Widget/main", "colour", helm="4")
def crds_folder_has_a_new_field(c):
    c.install(o.widget(c.group), crds=[o.crd(c.group)])
    c.upgrade_to(o.widget(c.group, colour="red"), crds=[o.crd(c.group, **COLOUR)])


@near_miss("stale-crd pruned-fields")
def crds_folder_has_a_field_that_nothing_uses(c):
    c.install(o.widget(c.group), crds=[o.crd(c.group)])
    c.upgrade_to(o.widget(c.group, size=2), crds=[o.crd(c.group, **COLOUR)])


@blocks("invalid-object", "Widget/main")
def object_fits_neither_crd(c):
    c.install(o.widget(c.group), crds=[o.crd(c.group)])
    c.upgrade_to(o.widget(c.group, size="large"), crds=[o.crd(c.group, **COLOUR)])


@blocks("crd-stored-versions", "CustomResourceDefinition/widgets.{group}", "v1alpha1")
def stored_version_is_dropped(c):
    c.install(o.crd(c.group, ("v1alpha1",)))
    c.upgrade_to(o.crd(c.group, ("v1",)))


@near_miss("crd-stored-versions")
def version_that_was_never_stored_is_dropped(c):
    c.install(o.crd(c.group, ("v1alpha1", "v1")))
    c.upgrade_to(o.crd(c.group, ("v1",)))
