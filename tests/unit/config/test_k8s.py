"""The Kubernetes object behind an entity."""

from engine.config.k8s import kubernetes_object
from tests.unit.config.loading import config


def test_each_entity_is_named_by_its_tags_and_a_target_by_its_upstream():
    loaded = config("""
        _format_version: "3.0"
        services:
        - {name: by-hand, host: a.test, tags: [team-a]}
        upstreams:
        - name: orders.shop.80.svc
          tags: [k8s-name:orders, k8s-namespace:shop, k8s-kind:Service, k8s-version:v1]
          targets: [{target: "127.0.0.1:80"}]
        plugins:
        - {name: cors, tags: [k8s-name:cors, k8s-kind:KongClusterPlugin]}
        """)
    assert {entity.type: kubernetes_object(loaded, entity) for entity in loaded} == {
        "services": None,
        "upstreams": "Service shop/orders",
        "targets": "Service shop/orders",
        "plugins": "KongClusterPlugin cors",
    }
