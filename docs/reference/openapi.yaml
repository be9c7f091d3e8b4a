openapi: 3.1.0
info:
  title: gpupack
  version: "1"
  description: What pollers read. state.md and metrics.md explain the fields. What is unknown or hidden is null.
security: [{}, {kubernetes: []}]
paths:
  /state:
    get:
      summary: Every GPU and who has it
      parameters:
        - {name: node, in: query, description: Part of a node's name, schema: {type: string}}
        - {name: namespace, in: query, description: Nodes with a GPU pod of this namespace, schema: {type: string}}
        - {name: model, in: query, description: Matched as gpupack.io/models is, schema: {type: string}}
        - {name: summary, in: query, description: Only the summary, schema: {type: boolean}}
        - {name: limit, in: query, description: Nodes on a page, schema: {type: integer, minimum: 1, maximum: 1000000}}
        - {name: continue, in: query, description: From the page before, schema: {type: string}}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200":
          description: Gzipped if Accept-Encoding allows
          headers:
            ETag: {required: true, schema: {type: string}}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/State"}
        "304":
          description: Nothing in this reply has changed
          headers:
            ETag: {required: true, schema: {type: string}}
        "400": &error
          description: Why not
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "401": *error
        "403": *error
        "429": *error
        "503": *error
  /metrics:
    get:
      summary: Prometheus metrics
      responses:
        "200": &text
          description: Plain text
          content:
            text/plain:
              schema: {type: string}
        "503": *error
  /healthz:
    get:
      summary: The process is alive
      responses:
        "200": *text
  /readyz:
    get:
      summary: It has read the cluster, and leads or stands by
      responses:
        "200": *text
        "503": *error
components:
  securitySchemes:
    kubernetes:
      type: http
      scheme: bearer
      description: On the status listener, a token that may list pods in all namespaces shows who the pods are.
  schemas:
    Error:
      type: object
      required: [Error]
      additionalProperties: false
      properties:
        Error: {type: string}
    State:
      type: object
      required: [summary]
      dependentRequired: {nodes: [continue]}
      additionalProperties: false
      properties:
        summary: {$ref: "#/components/schemas/Summary"}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        continue: &maybe-text {type: [string, "null"]}
        pending: {type: array, maxItems: 500, items: {$ref: "#/components/schemas/PendingPod"}}
    Summary:
      type: object
      required: [leading, nodes, gpus, pods, heldPods, pendingPods, overusingPods, memoryMiB, bookedMemoryMiB,
                 freeMemoryMiB, strandedMemoryMiB, models, namespaces]
      additionalProperties: false
      properties:
        leading: {type: boolean}
        nodes: &count {type: integer, minimum: 0}
        gpus: *count
        pods: *count
        heldPods: *count
        pendingPods: *count
        overusingPods: *count
        memoryMiB: *count
        bookedMemoryMiB: *count
        freeMemoryMiB: *count
        strandedMemoryMiB: *count
        models: {type: array, items: {$ref: "#/components/schemas/Model"}}
        namespaces: {type: array, items: {$ref: "#/components/schemas/Namespace"}}
    Model:
      type: object
      required: [model, gpus, memoryMiB, bookedMemoryMiB, freeMemoryMiB, strandedMemoryMiB, largest]
      additionalProperties: false
      properties:
        model: *maybe-text
        gpus: *count
        memoryMiB: *count
        bookedMemoryMiB: *count
        freeMemoryMiB: *count
        strandedMemoryMiB: *count
        largest:
          type: object
          required: [memoryMiB, compute, gpus]
          additionalProperties: false
          properties: {memoryMiB: *count, compute: *count, gpus: *count}
    Namespace:
      type: object
      required: [namespace, pods, memoryMiB]
      additionalProperties: false
      properties: {namespace: {type: string}, pods: *count, memoryMiB: *count}
    PendingPod:
      type: object
      required: [namespace, name, uid, reason]
      additionalProperties: false
      properties: {namespace: *maybe-text, name: *maybe-text, uid: *maybe-text, reason: *maybe-text}
    Node:
      type: object
      required: [name, schedulable, warnings, freeCpuMilli, freeHostMemoryMiB, resources, gpus]
      additionalProperties: false
      properties:
        name: {type: string}
        schedulable: {type: boolean}
        warnings: {type: array, items: {type: string}}
        freeCpuMilli: &maybe-count {type: [integer, "null"], minimum: 0}
        freeHostMemoryMiB: *maybe-count
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        gpus: {type: array, items: {$ref: "#/components/schemas/Gpu"}}
    Resource:
      type: object
      required: [name, allocatable, used, free]
      additionalProperties: false
      properties: {name: {type: string}, allocatable: *count, used: *count, free: *count}
    Gpu:
      type: object
      required: [index, uuid, model, memoryMiB, healthy, reason, borrowed, mode, estimated, freeMemoryMiB, freeCompute,
                 replicas, freeReplicas, slices, pods]
      additionalProperties: false
      properties:
        index: *count
        uuid: *maybe-text
        model: *maybe-text
        memoryMiB: *maybe-count
        healthy: {type: [boolean, "null"]}
        reason: *maybe-text
        borrowed: {type: boolean}
        mode: {enum: [whole, fractional, time-slicing, mps, mig, dra]}
        estimated: {type: boolean}
        freeMemoryMiB: *maybe-count
        freeCompute: *count
        replicas: *maybe-count
        freeReplicas: *maybe-count
        slices: {type: array, items: {$ref: "#/components/schemas/Slice"}}
        pods: {type: array, items: {$ref: "#/components/schemas/Pod"}}
    Slice:
      type: object
      required: [uuid, profile, memoryMiB, freeMemoryMiB, start, estimated, replicas, freeReplicas]
      additionalProperties: false
      properties:
        uuid: *maybe-text
        profile: {type: string}
        memoryMiB: *maybe-count
        freeMemoryMiB: *maybe-count
        start: *maybe-count
        estimated: {type: boolean}
        replicas: *maybe-count
        freeReplicas: *maybe-count
    Pod:
      type: object
      required: [namespace, name, uid, state, memoryMiB, compute, replicas, slice, estimated, usedMemoryMiB, overuse]
      additionalProperties: false
      properties:
        namespace: *maybe-text
        name: *maybe-text
        uid: *maybe-text
        state: {enum: [reserved, held, binding, bound]}
        memoryMiB: *maybe-count
        compute: *maybe-count
        replicas: *maybe-count
        slice: *maybe-count
        estimated: {type: boolean}
        usedMemoryMiB: *maybe-count
        overuse: {type: boolean}
