"""FUNS (Kondo et al., 2019), reconstructed from its supplement: many possible targets for one condition."""
