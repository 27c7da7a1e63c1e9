import { openSync } from "node:fs";
import type { Bpf } from "./bpf.ts";
import { withDescriptor } from "./descriptor.ts";
import { compileFilter, decompileFilter, type FilterRule, hasConstant } from "./device-filter.ts";
import { type AttachedFilter, type FilterPlan, MARKER_MAJOR, markersIn } from "./filter-plan.ts";

/** Reads and changes the device filters that have a marker. It never returns, and so never changes, any other. */
export class CgroupFilters {
  /** By program ID, since a loaded program never changes. A program with no marker has no rules here. */
  #known = new Map<number, readonly FilterRule[]>();
  readonly #used = new Map<number, readonly FilterRule[]>();

  constructor(private readonly bpf: Bpf) {}

  /** Throws unless this process may do all that following a container takes. It attaches nothing. */
  probe(cgroup: string): void {
    withDescriptor(openSync(cgroup, "r"), this.bpf.attachedTo);
    const rules: FilterRule[] = [{ type: "c", major: MARKER_MAJOR, minor: 0, access: 0 }];
    const readBack = withDescriptor(this.bpf.load(compileFilter(rules)), this.bpf.read);
    if (decompileFilter(readBack)?.[0]?.major !== MARKER_MAJOR)
      throw new Error("the kernel does not give BPF programs back as they were loaded; is net.core.bpf_jit_harden 2?");
  }

  markedFilters(cgroup: string): AttachedFilter[] {
    return withDescriptor(openSync(cgroup, "r"), this.bpf.attachedTo).flatMap((id) => {
      const rules = this.#known.get(id) ?? this.#read(id);
      this.#used.set(id, rules);
      return rules.length > 0 ? { id, rules } : [];
    });
  }

  apply(cgroup: string, { replace, detach }: FilterPlan): void {
    const { bpf } = this;
    if (!replace && detach.length === 0) return;
    withDescriptor(openSync(cgroup, "r"), (target) => {
      if (replace)
        withDescriptor(bpf.load(compileFilter(replace.rules)), (program) =>
          withDescriptor(bpf.open(replace.id), (old) => bpf.replace(target, old, program)),
        );
      for (const id of detach) withDescriptor(bpf.open(id), (program) => bpf.detach(target, program));
    });
  }

  /** Forgets the programs that have not been met since the last call. */
  forgetUnused(): void {
    this.#known = new Map(this.#used);
    this.#used.clear();
  }

  #read(id: number): readonly FilterRule[] {
    const program = withDescriptor(this.bpf.open(id), this.bpf.read);
    if (!hasConstant(program, MARKER_MAJOR)) return [];
    const rules = decompileFilter(program);
    if (!rules) throw new Error("its device filter is not of a kind that hwlabel recognises");
    return markersIn(rules).length > 0 ? rules : [];
  }
}
