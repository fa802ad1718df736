# Optional, beside the Ingress Controller. It only reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kongtui-controller
rules:
  # Which object the controller could not apply, and why. They are written beside that object.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Before `pause --controller`: what its webhook would refuse.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list]
  # Before `resume`: whether an object has been fixed. Secrets are left out on purpose.
  - apiGroups: ["", networking.k8s.io, gateway.networking.k8s.io]
    resources: [services, ingresses, httproutes, grpcroutes, tcproutes, tlsroutes, udproutes]
    verbs: [get]
  - apiGroups: [configuration.konghq.com]
    resources: ["*"]
    verbs: [get]
