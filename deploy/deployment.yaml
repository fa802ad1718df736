# Keeps the gateways in namespace kong on the config in ConfigMap kong/kong-config.
# Apply role-operate.yaml with it, and set the image to the one that you built.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kongtui
  namespace: kong
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kongtui
  namespace: kong
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kongtui-operate
subjects:
  - kind: ServiceAccount
    name: kongtui
    namespace: kong
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kongtui
  namespace: kong
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kongtui
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kongtui
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: kongtui
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kongtui
      containers:
        - name: kongtui
          image: kongtui:0.1.0
          args:
            - run
            - --state
            - cluster
            - -n
            - $(NAMESPACE)
            - -f
            - configmap:$(NAMESPACE)/kong-config
            - --listen
            - 0.0.0.0:9090
            - --log-format
            - json
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # The chart leaves Kong's Admin API on a self-signed certificate. If yours has a real
            # one, replace this with CONTROLLER_KONG_ADMIN_CA_CERT_FILE.
            - name: CONTROLLER_KONG_ADMIN_TLS_SKIP_VERIFY
              value: "true"
          ports:
            - name: http
              containerPort: 9090
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
