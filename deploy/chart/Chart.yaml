apiVersion: v2
name: gpupack
description: Shares NVIDIA GPUs between pods, with a second kube-scheduler and an admission webhook
type: application
version: 0.1.0
appVersion: "0.1.0"
# For webhook match conditions and ValidatingAdmissionPolicy. The -0 lets vendors' suffixes pass.
kubeVersion: ">=1.30.0-0"
