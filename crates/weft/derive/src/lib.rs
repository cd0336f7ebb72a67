//! The macros of the crate `weft`, which documents them.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, format_ident, quote};
use syn::{DeriveInput, Error, Expr, ItemFn, parse_macro_input, parse_quote};

#[proc_macro_derive(Data)]
pub fn data(input: TokenStream) -> TokenStream {
    let implementation = implement_data(parse_macro_input!(input));
    (implementation.unwrap_or_else(Error::into_compile_error)).into()
}

fn implement_data(mut input: DeriveInput) -> syn::Result<Tokens> {
    let name = &input.ident;
    let syn::Data::Struct(syn::DataStruct { fields, .. }) = &input.data else {
        let reason = "only a struct can derive Data: a peer's bytes might be none of the variants";
        return Err(Error::new(name.span(), reason));
    };
    let members = Vec::from_iter(fields.members());
    let types = Vec::from_iter(fields.iter().map(|field| &field.ty));
    let values = Vec::from_iter((0..types.len()).map(|index| format_ident!("__field{index}")));
    let private = quote!(::weft::__private);

    // A static would be shared by all instances of a generic type.
    let cache = input.generics.params.is_empty().then(|| {
        quote! {
            #[inline]
            fn datatype() -> &'static #private::Datatype {
                static CACHE: ::std::sync::OnceLock<#private::Datatype> = ::std::sync::OnceLock::new();
                CACHE.get_or_init(<Self as #private::Field>::describe)
            }
        }
    });
    let bounds = &mut input.generics.make_where_clause().predicates;
    bounds.push(parse_quote!(Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static));
    for field in &types {
        bounds.push(parse_quote!(#field: #private::Field));
    }
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    // Sound because each field takes any bytes, and the compiler supplies the offsets and the size.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #private::Field for #name #arguments #bounds {
            const PACKED_SIZE: usize = 0 #(+ <#types as #private::Field>::PACKED_SIZE)*;
            const DENSE: bool = #private::is_dense::<Self>(&[#((
                ::core::mem::offset_of!(Self, #members),
                <#types as #private::Field>::PACKED_SIZE,
                <#types as #private::Field>::DENSE,
            )),*]);

            fn describe() -> #private::Datatype {
                // An attribute macro that runs after this one must not add or change a field.
                let _ = |Self { #(#members: #values),* }: Self| -> (#(#types,)*) { (#(#values,)*) };
                #private::structure::<Self>(&[#((
                    ::core::mem::offset_of!(Self, #members),
                    <#types as #private::Field>::describe(),
                )),*])
            }
        }

        #[automatically_derived]
        unsafe impl #parameters ::weft::Data for #name #arguments #bounds {
            #cache
        }
    })
}

#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let (mut sizes, mut timeout, mut variables) = (quote!([2]), quote!(120), quote!([]));
    let options = syn::meta::parser(|option| {
        if option.path.is_ident("ranks") {
            sizes = match option.value()?.parse()? {
                Expr::Array(sizes) => sizes.into_token_stream(),
                size => quote!([#size]),
            };
        } else if option.path.is_ident("timeout") {
            timeout = option.value()?.parse::<Expr>()?.into_token_stream();
        } else if option.path.is_ident("env") {
            variables = option.value()?.parse::<Expr>()?.into_token_stream();
        } else {
            return Err(option.error(
                "expected `ranks = N`, `ranks = [N, M]`, `timeout = SECONDS` or \
                 `env = [(NAME, VALUE)]`",
            ));
        }
        Ok(())
    });
    parse_macro_input!(arguments with options);
    let mut body = parse_macro_input!(item as ItemFn);
    let (attributes, name) = (std::mem::take(&mut body.attrs), &body.sig.ident);
    let test = quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #body
            let path = ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name));
            ::weft::__private::test(path, &#sizes, #timeout, &#variables, #name);
        }
    };
    test.into()
}
