# vLLM on part of a card. By default it takes 90% of the card, so it is told the fraction that was booked.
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
        - --gpu-memory-utilization=$(GPUPACK_MEMORY_FRACTION)  # 24Gi over the memory of whichever device it gets
      ports:
        - containerPort: 8000
      resources:
        limits:
          gpupack.io/memory: 24Gi
