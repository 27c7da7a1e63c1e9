/**
 * A model of @kubernetes/client-node as the API server sends it. The library parses times into Dates, and puts `_`
 * before a field whose name is a reserved word; plain JSON has neither.
 */
export type Json<Model> = Model extends Date
  ? string
  : Model extends readonly (infer Item)[]
    ? readonly Json<Item>[]
    : Model extends object
      ? { readonly [Field in keyof Model as Field extends `_${infer Name}` ? Name : Field]: Json<Model[Field]> }
      : Model;

/** Marks fields that the schema leaves optional, but that the API server always sets. */
export type With<Model, Field extends keyof Model> = Model & Required<Pick<Model, Field>>;

/** The same in a manifest, where a person or a template may leave an optional field null. */
export type Nullable<Model> = Model extends readonly (infer Item)[]
  ? readonly Nullable<Item>[]
  : Model extends object
    ? { readonly [Field in keyof Model]: Nullable<Model[Field]> | (undefined extends Model[Field] ? null : never) }
    : Model;
