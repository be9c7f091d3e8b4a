# NVIDIA's GPU Operator with cdi.nriPluginEnabled, which has no RuntimeClass and reads only pod annotations.
devices:
  runtimeClass: ""
  prefix: k8s.device-plugin.nvidia.com/gpu=
  cdiAnnotations: true
agent:
  # The Operator's toolkit.env must list gpupack's namespace in NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES.
  device: management.nvidia.com/gpu=all
