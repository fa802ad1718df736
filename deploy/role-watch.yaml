# For `kongtui watch`. It can change no Kubernetes object and read no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kongtui-watch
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
