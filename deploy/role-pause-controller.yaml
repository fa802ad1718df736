# For `kongtui pause --controller`, on top of kongtui-operate. It stands apart because whoever
# may patch a Deployment can run any image under that Deployment's service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kongtui-pause-controller
  namespace: kong
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kong-controller]  # The kong/ingress chart names it RELEASE-controller.
    verbs: [get, patch]
