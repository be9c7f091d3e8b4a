// What the dashboard reads of /state.
interface Pod {
  namespace: string | null;
  name: string | null;
  state: string;
  memoryMiB: number | null;
  compute: number | null;
  replicas: number | null;
  slice: number | null;
  estimated: boolean;
  usedMemoryMiB?: number | null;
  overuse?: boolean | null;
}

/** A MIG slice, or a card that has none. */
interface Unit {
  profile?: string;
  memoryMiB: number | null;
  freeMemoryMiB: number | null;
  replicas: number | null;
  freeReplicas: number | null;
  estimated: boolean;
}

interface Card extends Unit {
  index: number;
  model: string | null;
  healthy: boolean | null;
  borrowed?: boolean;
  mode: string;
  slices: Unit[];
  pods: Pod[];
}

interface ClusterNode {
  name: string;
  schedulable: boolean;
  warnings: string[];
  freeCpuMilli: number | null;
  freeHostMemoryMiB: number | null;
  gpus: Card[];
}

interface Model {
  model: string | null;
  gpus: number;
  freeMemoryMiB: number;
  strandedMemoryMiB: number;
  largest: { memoryMiB: number; gpus: number };
}

interface Summary {
  nodes: number;
  gpus: number;
  pods: number;
  heldPods: number;
  pendingPods: number;
  overusingPods: number;
  memoryMiB: number;
  bookedMemoryMiB: number;
  freeMemoryMiB: number;
  strandedMemoryMiB: number;
  leading: boolean;
  models: Model[];
  namespaces: { namespace: string; pods: number; memoryMiB: number }[];
}

interface PendingPod {
  namespace: string | null;
  name: string | null;
  reason: string | null;
}

interface State {
  summary: Summary;
  nodes: ClusterNode[];
  pending?: PendingPod[];
  continue: string | null;
}
