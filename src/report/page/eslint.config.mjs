// ESLint's settings for the report's scripts. They share one scope, so `tsc` is what checks the names between them.

import { createRequire } from "node:module";

// `require` finds the package through NODE_PATH, so that the repository needs no node_modules.
const { configs } = createRequire(import.meta.url)("@eslint/js");

export default [
  configs.recommended,
  {
    files: ["*.js"],
    languageOptions: { sourceType: "script", ecmaVersion: 2022 },
    rules: {
      curly: "error",
      eqeqeq: "error",
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({
          property,
          message: "Captured text must stay text.",
        })),
      ],
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
