# vLLM on part of a card. It is told how much of the card that it sees is its own to fill.
apiVersion: v1
kind: Pod
metadata:
  name: vllm
spec:
  containers:
    - name: main
      image: vllm/vllm-openai:v0.10.2
      args:
        - --model=Qwen/Qwen2.5-7B-Instruct
        - --max-model-len=8192
        - --gpu-memory-utilization=$(GPUPACK_MEMORY_FRACTION)  # right with the limiter or without
      ports:
        - containerPort: 8000
      resources:
        limits:
          gpupack.io/memory: 24Gi
