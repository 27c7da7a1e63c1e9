apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Do not set `namespace`: the admission policies name the ServiceAccount in text that kustomize does not rewrite.
resources:
  - install.yaml
images:
  - name: localhost/hwlabel
    # Your own registry's image goes here.
    newName: localhost/hwlabel
    newTag: 0.2.0
