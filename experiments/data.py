"""Where the experiments find real data and leave their files.

`TPUML_DATA` names a folder that holds clones of the public sources, each under its repository's name, and TpuGraphs as
`tpuml rank download --out $TPUML_DATA/ranking` leaves it. A file that is at its name below is taken first.
"""

import os
from pathlib import Path

OUT = Path("out")
SOURCES = {
    "scheduling/jobshop/": ("ScheduleOpt/benchmarks", "jobshop/instances/text/**/{stem}*.txt"),
    "scheduling/jobshop/bounds.csv": ("ScheduleOpt/benchmarks", "jobshop/solutions/bks.json"),
    "scheduling/flexible/": ("ScheduleOpt/benchmarks", "flexible-jobshop/instances/fjsp/**/{stem}.*"),
    "scheduling/flexible/bounds.csv": ("ScheduleOpt/benchmarks", "flexible-jobshop/solutions/bks.json"),
    "scheduling/shop_variants/": ("PyJobShop/Experiments, converted to task graphs as shop_variants", "{name}"),
    "scheduling/unlike/dagbench/": ("ANRGUSC/dagbench", "workflows/*/{stem}/graph.json"),
    "scheduling/tpch": ("Thinklab-SJTU/PPO-BiHyb", "dag_data"),
    "scheduling/psplib/": ("zzq2000/PSPLIB", "dataset/RCPSP/*/{name}"),
    "scheduling/stg/": ("sina33/scheduler", "**/{name}"),
    "scheduling/wfcommons/": ("wfcommons/WfInstances", "**/{name}"),
    "placement/iccad04/": ("the ICCAD 2004 mixed-size benchmarks, unpacked as ICCAD04", "**/{name}"),
    "placement/iccad04_original/": (
        "iCAS-SJTU/iCAS-Macro-Placement",
        "icas_placer/DREAMPlace/benchmarks/IBM/**/{name}",
    ),
    "placement/openroad/": ("The-OpenROAD-Project/OpenROAD, gathered by platform as openroad", "*/{name}"),
    "placement/lists/": ("laiyao1/chipformer", "**/node_list_{stem}_1024.pkl"),
    "placement/lefdef/": ("The-OpenROAD-Project/TritonMacroPlace", "test/nangate45-bench/**/{name}"),
    "placement/lefdef/nangate45": ("The-OpenROAD-Project/TritonMacroPlace", "test/nangate45-bench"),
    "placement/lefdef/ariane_ct/": ("TILOS-AI-Institute/MacroPlacement", "CodeElements/**/CTAriane/**/ariane.def*"),
    "placement/circuit_training/": ("TILOS-AI-Institute/MacroPlacement", "Flows/NanGate45/ariane133/netlist/{name}"),
    "placement/ibm_place/ibm01-cu85/": ("ckmarkoh/101_2_pdpa2", "benchmark/ibm01/{name}"),
    "placement/ibm_place/ibm01-dragon/": ("Obirvalger/syn", "{name}"),
    "placement/mcnc/": ("gledr/SMT_MacroPlacer", "03_benchmarks/02_MCNC/**/{name}"),
    "placement/gsrc/": ("romulus0914/fixed-outline_floorplanning", "testcase/{name}"),
    "ranking/": ("TpuGraphs, from `tpuml rank download`, as ranking", "npz/layout/xla/default/train/{name}"),
    "ranking/measured/": ("AutoTuningAssociation/benchmark_hub, as tables in measured", "{parent}/{name}"),
    "ranking/pb/": ("google-research-datasets/tpu_graphs", "**/testdata/{name}"),
    "ranking/sample_submission.csv": ("Kaggle's predict-ai-model-runtime, unpacked as kaggle", "{name}"),
}
"""By the longest start of a name: its source, and where it is in the folder that the source's last word names."""


def data(*parts: str) -> Path:
    root = Path(os.environ.get("TPUML_DATA", "data"))
    name = Path(*parts)
    if (root / name).exists():
        return root / name
    source, pattern = SOURCES[max((start for start in SOURCES if name.as_posix().startswith(start)), key=len)]
    folder = root / Path(source.split()[-1]).name
    pattern = pattern.format(name=name.name, stem=name.stem, parent=name.parent.name)
    if found := sorted(folder.glob(pattern)):
        return found[0]
    raise SystemExit(f"{folder / pattern} is missing; it is in {source} (see docs/experiments.md)")
