# For push, pause, revert and `kongtui run`, with history shared in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kongtui-operate
  namespace: kong
rules:
  # Finding gateways, and the Ingress Controller that feeds them.
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  # Only for --kong-admin-svc.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Why the controller could not apply an object.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Reaches every port of every pod in the namespace, and so the whole Admin API.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # A source given as -f configmap:NAMESPACE/NAME.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # Shared history. RBAC cannot match a prefix, so this covers every Secret in the namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
  # The write lock, and the election of a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
