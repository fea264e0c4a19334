<!-- Path-integral dynamics of silicon at 100 K, with four beads. run.sh starts it. -->
<simulation verbosity="low">
  <total_steps> 20 </total_steps>
  <prng><seed> 1 </seed></prng>
  <ffsocket name="gradyn" mode="unix">
    <address> gradyn </address>
  </ffsocket>
  <output prefix="silicon">
    <properties filename="out" stride="1">
      [ step, temperature{kelvin}, potential{electronvolt}, kinetic_cv{electronvolt}, pressure_cv{gigapascal} ]
    </properties>
    <trajectory filename="positions" stride="5" cell_units="angstrom"> positions{angstrom} </trajectory>
    <trajectory filename="forces" stride="5" cell_units="angstrom"> forces{ev/ang} </trajectory>
  </output>
  <system>
    <initialize nbeads="4">
      <file mode="xyz"> silicon.xyz </file>
      <velocities mode="thermal" units="kelvin"> 100 </velocities>
    </initialize>
    <forces><force forcefield="gradyn"/></forces>
    <ensemble><temperature units="kelvin"> 100 </temperature></ensemble>
    <motion mode="dynamics">
      <dynamics mode="nvt">
        <timestep units="femtosecond"> 2.0 </timestep>
        <thermostat mode="pile_l"><tau units="femtosecond"> 100 </tau></thermostat>
      </dynamics>
    </motion>
  </system>
</simulation>
