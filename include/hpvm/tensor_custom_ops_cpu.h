/* HPVM's clients include this file, and need nothing from it. */
