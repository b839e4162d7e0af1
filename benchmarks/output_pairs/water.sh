# 216 waters in GROMACS: water.sh THREADS STEPS EVERY [SETTING...]. With XVG set, the energies become a table too.
set -e
threads=$1 steps=$2 every=$3
shift 3
printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spc.itp"' '[ system ]' water '[ molecules ]' 'SOL 216' >water.top
printf '%s\n' "$@" nsteps=$steps nstlog=$every nstenergy=$every nstcalcenergy=$every dt=0.002 rcoulomb=0.7 rvdw=0.7 \
    coulombtype=reaction-field gen-vel=yes gen-seed=1 ld-seed=1 tc-grps=system tau-t=0.1 ref-t=300 | awk -F= '!seen[$1]++' >water.mdp
gmx -quiet grompp -f water.mdp -p water.top -c "$(dirname "$(command -v gmx)")/../share/gromacs/top/spc216.gro" -maxwarn 3
gmx -quiet mdrun -ntmpi 1 -ntomp "$threads"
[ -z "$XVG" ] || echo Potential Kinetic Pressure | gmx -quiet energy
rm water.top water.mdp mdout.mdp topol.tpr
