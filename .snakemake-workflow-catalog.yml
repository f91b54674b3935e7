usage:
  mandatory-flags:
    desc: Install the wavemake package into Snakemake's environment first, because the rules import it.
    flags: ""
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: false
